"""Several strategies on the same logs: what each costs, and which settings to use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from backscroll.history.budget import Budget, output_reserve
from backscroll.models.prices import Prices, prices_of
from backscroll.replay import strategies
from backscroll.replay.meter import Meter, Request, Tokens, tokens_of
from backscroll.replay.playing import OVERHEAD, Player
from backscroll.replay.recording import Recording
from backscroll.settings import Settings

_WINDOW_SETTINGS = {"context_window", "max_output_tokens"}
_WORKING_SIZES = (128_000, 64_000)
_LEAST_SAVING = 0.03  # less is within the chance of where compactions happen to fall
_MOST_MORE_REREADS = 0.08  # as a share of the edits


@dataclass
class Result:
    """One strategy, over all the logs so far."""

    name: str
    strategy: strategies.Strategy
    settings: Mapping[str, Any] = field(default_factory=dict)  # those that differ from the defaults
    cost: float = 0  # in ordinary input tokens
    dollars: float = 0
    summary_calls: int = 0
    rereads: int = 0
    over_window: int = 0
    requests: list[list[Request]] = field(default_factory=list)  # of each log

    def pay(self, tokens: Tokens, prices: Prices, worth: float = 1) -> None:
        """`worth` is the price of this model's input token, as a share of the working model's."""
        self.cost += worth * tokens.cost(prices)
        self.dollars += (prices.dollars or 0) * tokens.cost(prices)


class Check(NamedTuple):
    """The provider's own count of some requests, beside the estimate for the same ones."""

    requests: int
    counted: Tokens
    estimated: Tokens
    overhead: int  # what the first request's count leaves for the system prompt and the tools


class Log(NamedTuple):
    name: str
    model: str
    prices: Prices
    requests: int
    edits: int
    reply_tokens: int
    has_times: bool
    check: Check | None


class Comparison:
    """`given` is what the user has set. `model` or `prices` take the place of each log's own model's."""

    def __init__(
        self,
        given: Settings,
        *,
        model: str | None = None,
        prices: Prices | None = None,
        overhead: int = OVERHEAD,
    ) -> None:
        self._given, self._model, self._prices, self.overhead = given, model, prices, overhead
        self._base = given.model_dump(include=_WINDOW_SETTINGS)
        self._threshold = Budget.of(Settings.of(self._base), overhead=overhead).trigger
        self.window = given.context_window or 0
        self.logs: list[Log] = []
        self.floor = Result("The floor", strategies.no_compaction)
        self.results = [
            Result("No compaction", strategies.no_compaction),
            Result("Rolling summary", strategies.rolling_summary),
            Result("Defaults", strategies.engine),
        ]
        self.whole, self.yardstick, self.defaults = self.results
        if own := given.model_dump(exclude_defaults=True, exclude={*_WINDOW_SETTINGS, *strategies.UNUSED_SETTINGS}):
            self.results.append(Result("Your settings", strategies.engine, own))

    def try_for(self, cache_seconds: float) -> None:
        """Add the likely settings for a cache that lasts so long. Call it before the first log."""
        cold = {"cache_seconds": round(cache_seconds)}
        sizes = [size for size in _WORKING_SIZES if size < 0.8 * self._threshold]
        others: list[dict[str, Any]] = [{}, {"clearing": "early"}, *({"working_tokens": size} for size in sizes)]
        for settings in (other | cold for other in others):
            self.results.append(Result(as_assignments(settings), strategies.engine, settings))

    def prices_for(self, recording: Recording) -> Prices:
        """`cached_price` and `cache_seconds` state facts about the provider, so they hold for every strategy."""
        is_long = 2 * sum(bool(step.counted and step.counted.is_kept_an_hour) for step in recording.steps) > sum(
            bool(step.counted) for step in recording.steps
        )
        prices = self._prices or prices_of(self._model or recording.model, is_kept_an_hour=is_long) or Prices()
        stated = {"cached": self._given.cached_price, "cache_seconds": self._given.cache_seconds}
        return prices._replace(**{name: value for name, value in stated.items() if value is not None})

    def add(self, recording: Recording, on_step: Callable[[], object] = lambda: None) -> None:
        prices = self.prices_for(recording)
        player = Player(recording, overhead=self.overhead, cache_seconds=prices.cache_seconds)
        meters = []
        for result in self.results:
            settings = Settings.of({**self._base, "cached_price": min(prices.cached, 1), **result.settings})
            meters.append(meter := player.play(result.strategy, settings, on_step))
            result.pay(meter.turns, prices)
            own = prices_of(settings.summary_model or "") if prices.dollars else None
            worth = own.dollars / prices.dollars if own and own.dollars and prices.dollars else 1
            result.pay(meter.summaries, own or prices, worth)
            result.summary_calls += meter.summary_calls
            result.rereads += meter.rereads
            result.over_window += sum(one.tokens > self.window - output_reserve(settings) for one in meter.requests)
            result.requests.append(meter.requests)
        self.floor.pay(player.floor, prices)
        replies = sum(tokens_of(step.reply) for step in recording.steps)
        self.logs.append(
            Log(
                recording.name, self._model or recording.model, prices, len(recording.steps), meters[0].edits, replies,
                recording.has_times, _checked(recording, meters[0]),
            )
        )  # fmt: skip

    @property
    def edits(self) -> int:
        return sum(log.edits for log in self.logs)

    @property
    def is_in_dollars(self) -> bool:
        return all(log.prices.dollars for log in self.logs)

    def ratio(self, result: Result, to: Result | None = None) -> float:
        """Its bill, by default as a share of the rolling summary's."""
        to = to or self.yardstick
        return result.dollars / to.dollars if self.is_in_dollars else result.cost / to.cost

    def best(self) -> Result:
        """The cheapest of our settings that costs few more rereads than the defaults, if it saves enough."""
        most_rereads = self.defaults.rereads + _MOST_MORE_REREADS * self.edits
        fit = [one for one in self.results if one.settings and one.rereads <= most_rereads]
        cheapest = min(fit, key=self.ratio, default=self.defaults)
        return cheapest if self.ratio(cheapest, self.defaults) <= 1 - _LEAST_SAVING else self.defaults


def as_assignments(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in settings.items()
    )


def _checked(recording: Recording, uncompacted: Meter) -> Check | None:
    pairs = [
        (step.counted, one) for step, one in zip(recording.steps, uncompacted.requests, strict=True) if step.counted
    ]
    if not pairs:
        return None
    counted, estimated = Tokens(), Tokens()
    for theirs, ours in pairs:
        counted = counted.plus(cached=theirs.cached, fresh=theirs.tokens - theirs.cached)
        estimated = estimated.plus(cached=ours.cached, fresh=ours.tokens - ours.cached)
    return Check(len(pairs), counted, estimated, max(pairs[0][0].tokens - pairs[0][1].tokens + uncompacted.overhead, 0))

"""How full a linked session is, by the model that it really uses."""

from dataclasses import dataclass, replace
from typing import Any

from backscroll.dsh.host import Host, input_tokens
from backscroll.dsh.routes import Route
from backscroll.dsh.settings import PluginSettings
from backscroll.engine import calibration
from backscroll.errors import InvalidInput
from backscroll.history.budget import Budget, default_output
from backscroll.history.events import Message
from backscroll.history.tokens import estimate_json
from backscroll.history.view import View, weigh
from backscroll.models.failures import window_named_in
from backscroll.sessions.host_log import catch_up
from backscroll.sessions.record import Record
from backscroll.store.worker import Worker

WRAPPER_TOKENS = 130  # what the host puts around a checkpoint


@dataclass(frozen=True)
class Header:
    """What the log last said of the session's requests."""

    model: str = ""
    max_tokens: int | None = None
    tools: int = 0  # estimated tokens
    scale: float = 1.0
    is_implausible: bool = False  # the last reported usage

    def switched_to(self, model: str) -> "Header":
        # Another tokenizer may count more than the last one did, and never safely less.
        return self if model == self.model else Header(model, tools=self.tools, scale=max(1.0, self.scale))


@dataclass(frozen=True)
class Reading:
    view: View
    header: Header
    settings: PluginSettings  # those in force for the model, with its window and reserve filled in
    budget: Budget
    route: Route | None

    @property
    def model(self) -> str:
        return self.route.context_model if self.route else self.header.model

    @property
    def estimate(self) -> int:
        """Of the whole request, before calibration."""
        return self.view.tokens + self.header.tools


class Gauge:
    def __init__(self, host: Host, worker: Worker, record: Record) -> None:
        self._host, self._worker, self._record = host, worker, record
        with record.store.db.reading():
            self._logged = Header(**record.store.facts.get("header", {}))
        self.model: str | None = None  # as the host last told it; after a switch, the log lags behind
        self.route: Route | None = None
        self.route_error: str | None = None
        self.replies = 0
        self._sent: Reading | None = None
        self._proven_windows: dict[str, int] = {}

    @property
    def header(self) -> Header:
        return self._logged.switched_to(self.model) if self.model else self._logged

    def in_force(self, settings: PluginSettings) -> PluginSettings:
        return self.route.applied_to(settings) if self.route else settings.for_model(self.header.model)

    async def view(self) -> View:
        def read() -> View:
            self._catch_up()
            return self._record.view()

        return await self._worker.run(read)

    async def catch_up(self) -> None:
        await self._worker.run(self._catch_up)

    async def read(self, settings: PluginSettings, *, window_if_unknown: int | None = None) -> Reading:
        view, header, route = await self.view(), self.header, self.route
        if not header.model:
            raise InvalidInput("this session has not called a model yet")
        model = route.context_model if route else header.model
        settings, facts = self.in_force(settings), await self._host.facts(model)
        known = (settings.context_window or facts.window, self._proven_windows.get(model))
        window = min(filter(None, known), default=window_if_unknown)
        if window is None:
            raise InvalidInput(
                f"DSH does not list the model {model}, so its window is unknown: add the model to its "
                "provider's list, or set context_window in model_policies"
            )
        reserve = settings.max_output_tokens or header.max_tokens or facts.max_tokens or window
        if reserve >= window:  # no provider could hold that much back
            reserve = default_output(window)
        if margin := window - facts.usable(window):
            reserve = max(reserve, margin + min(reserve, default_output(window)))
        settings = settings.model_copy(update={"context_window": window, "max_output_tokens": reserve})
        overhead = header.tools + weigh(view.pinned) + WRAPPER_TOKENS
        return Reading(view, header, settings, Budget.of(settings, overhead=overhead, scale=header.scale), route)

    def note_sent(self, reading: Reading | None) -> None:
        """The request with which the next usage figure is to be compared."""
        self._sent = reading

    async def read_refused(self, settings: PluginSettings, message: str) -> Reading:
        """A reading by which a request that the provider refused does not fit."""
        refused = (await self.view()).tokens + self.header.tools
        if window := window_named_in(message):
            model = self.route.context_model if self.route else self.header.model
            self._proven_windows[model] = window
            if 2 * refused < window <= (self.header.max_tokens or 0):
                raise InvalidInput(
                    f"DSH asks {model} for {self.header.max_tokens:,} tokens of output and its window is {window:,}, "
                    "so no compaction can help: give the model a maxTokens in its provider's list"
                )
        now = await self.read(settings, window_if_unknown=int(refused * self.header.scale))
        if now.budget.fits(now.view):
            usable = (now.settings.context_window or 0) - (now.settings.max_output_tokens or 0)
            scale = calibration.after_overflow(
                self.header.scale, refused + WRAPPER_TOKENS, now.view.history_tokens, usable
            )
            self._logged = replace(self.header, scale=scale)
            now = await self.read(settings, window_if_unknown=now.settings.context_window)
        return now

    def _catch_up(self) -> None:
        catch_up(self._record, self._note_row)

    def _note_row(self, row: Message) -> None:
        header, data = self._logged, row.get("data") or {}
        if row.get("type") == "request/header":
            header = self._after_header(data["header"])
        elif row.get("type") == "assistant/message":
            self.replies += 1
            if self._sent and (reported := input_tokens(data.get("usage") or {})):
                header = self._after_usage(self._sent, reported)
            self._sent = None
        if header != self._logged:
            self._logged = header
            self._record.store.facts.set("header", vars(header))

    def _after_header(self, logged: dict[str, Any]) -> Header:
        config = logged["config"]
        header = self._logged.switched_to(f"{config['provider']}/{config['model']}")
        return replace(header, max_tokens=config.get("maxTokens"), tools=estimate_json(logged.get("tools")))

    def _after_usage(self, sent: Reading, reported: int) -> Header:
        if calibration.is_implausible(sent.estimate, reported, sent.settings.context_window or 0):
            return replace(self._logged, is_implausible=True)
        scale = calibration.calibrated(self._logged.scale, sent.estimate, reported)
        return replace(self._logged, scale=scale, is_implausible=False)

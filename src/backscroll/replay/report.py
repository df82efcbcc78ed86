"""What a comparison found, as a table and sentences for a person, and as JSON."""

from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any

from backscroll.replay.comparison import Comparison, Result, as_assignments
from backscroll.replay.meter import Tokens

_LARGE_ERROR = 0.2
CAVEAT = (
    "A replay cannot know what the agent would have done: it does what its log says, whatever it is shown, and no "
    "summary is read. A reread is an edit whose lines had left the view. Tokens are estimated, without reasoning or "
    "images. Summaries are written at the request that needs them; where they are written in the background, as in "
    "DSH, pi and OpenCode, a pause saves less."
)


def table(found: Comparison) -> list[list[str]]:
    """The header, and then the rows."""

    def bill(result: Result) -> list[str]:
        return [
            result.name,
            *([f"${result.dollars:,.2f}"] if found.is_in_dollars else []),
            f"{found.ratio(result):.2f}",
        ]

    header = ["", *(["Bill"] if found.is_in_dollars else []), "Ratio", "Summary calls", "Rereads", "Over the window"]
    rows = [[*bill(one), f"{one.summary_calls:,}", f"{one.rereads:,}", f"{one.over_window:,}"] for one in found.results]
    return [header, *rows, [*bill(found.floor), "", "", ""]]


def heading(found: Comparison) -> str:
    logs, requests = len(found.logs), sum(log.requests for log in found.logs)
    return (
        f"{logs:,} log{'s' * (logs != 1)}, with {requests:,} requests and {found.edits:,} edits, "
        f"on a window of {found.window:,} tokens."
    )


def notes(found: Comparison) -> Iterator[str]:
    """How the figures came about, how near they are to the provider's own, and last the settings to use."""
    logs = found.logs
    priced = Counter((log.model if log.prices.dollars else "", log.prices) for log in logs)
    for (model, prices), count in priced.most_common():
        whose = f"{model}'s list prices" if model else "the model is not known (pass --model), so only a ratio"
        yield (
            f"{count:,} log{'s' * (count != 1)}: {whose}. A cached token costs {prices.cached:.2g} of an ordinary one, "
            f"a new one {prices.fresh:.3g}, and the cache lasts {prices.cache_seconds / 60:g} minutes."
        )
    replies = sum(log.reply_tokens * log.prices.output * (log.prices.dollars or 0) for log in logs)
    yield (
        "The ratio is to the rolling summary. The floor pays for each token once, and for the system prompt and tools "
        f"({found.overhead:,} tokens) at each request. The agent's own replies cost the same in every row, and are "
        f"left out{f': about ${replies:,.2f}, plus its reasoning' if found.is_in_dollars else ''}."
    )
    if timeless := sum(not log.has_times for log in logs):
        yield f"{timeless:,} of the logs have no times, so their cache never expires here."
    if check := usage_check(found):
        theirs, ours = check["provider"], check["estimate"]
        money = f": ${theirs['dollars']:,.2f} against ${ours['dollars']:,.2f}" if found.is_in_dollars else ""
        yield (
            f"For {check['requests']:,} requests the logs hold the provider's own count: {theirs['tokens']:,} tokens, "
            f"{theirs['cached'] / theirs['tokens']:.0%} of them cached. Our estimate for the same requests is "
            f"{ours['tokens']:,}, {ours['cached'] / ours['tokens']:.0%} cached. Its bill is off by "
            f"{check['error']:+.0%}{money}. The counts suggest --overhead {check['overhead']}."
        )
        if abs(check["error"]) > _LARGE_ERROR:
            is_undercounted = ours["tokens"] < (1 - _LARGE_ERROR) * theirs["tokens"]
            why = " Some models count far more tokens for a text, and keep their reasoning in view." * is_undercounted
            yield f"So take each bill as about {1 / (1 + check['error']):.1f} times what is shown.{why}"
    yield CAVEAT
    yield advice(found)


def advice(found: Comparison) -> str:
    best, defaults = found.best(), found.defaults
    if best is defaults:
        return "Keep the defaults: nothing that was tried saves enough without many more rereads."
    money = f" (${defaults.dollars - best.dollars:,.2f})" if found.is_in_dollars else ""
    return (
        f"Use {as_assignments(best.settings)}. It cuts the defaults' bill by {1 - found.ratio(best, defaults):.0%}"
        f"{money}, for {best.rereads:,} rereads in {found.edits:,} edits, against {defaults.rereads:,}, and "
        f"{best.summary_calls:,} summary calls, against {defaults.summary_calls:,}."
    )


def as_json(found: Comparison) -> dict[str, Any]:
    def bill(result: Result) -> dict[str, float | None]:
        return {"dollars": result.dollars if found.is_in_dollars else None, "ratio": found.ratio(result)}

    counts = ("name", "settings", "summary_calls", "rereads", "over_window")
    return {
        "context_window": found.window,
        "overhead": found.overhead,
        "logs": [
            {
                "name": log.name,
                "model": log.model,
                "requests": log.requests,
                "edits": log.edits,
                "prices": log.prices._asdict(),
            }
            for log in found.logs
        ],
        "results": [{name: getattr(one, name) for name in counts} | bill(one) for one in found.results],
        "floor": bill(found.floor),
        "usage": usage_check(found),
        "recommended": found.best().settings,
        "advice": advice(found),
        "caveat": CAVEAT,
    }


def usage_check(found: Comparison) -> dict[str, Any] | None:
    """The provider's own count beside the estimate, over the logs that hold one."""
    checks = [(log.check, log.prices) for log in found.logs if log.check]
    if not checks:
        return None

    def total(side: str) -> tuple[dict[str, float | None], float]:
        each: list[Tokens] = [getattr(check, side) for check, _ in checks]
        cost = sum(
            tokens.cost(prices) * ((found.is_in_dollars and prices.dollars) or 1)
            for tokens, (_, prices) in zip(each, checks, strict=True)
        )
        cached, fresh = sum(tokens.cached for tokens in each), sum(tokens.fresh for tokens in each)
        return {"tokens": cached + fresh, "cached": cached, "dollars": cost if found.is_in_dollars else None}, cost

    (theirs, their_cost), (ours, our_cost) = total("counted"), total("estimated")
    return {
        "requests": sum(check.requests for check, _ in checks),
        "provider": theirs,
        "estimate": ours,
        "error": our_cost / their_cost - 1 if their_cost else 0,
        "overhead": round(int(median(check.overhead for check, _ in checks)), -2),
    }

"""The bill of real coding sessions, as a share of a cache-reusing rolling summary's."""

from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.bill import strategies
from benchmarks.bill.meter import Meter, Strategy, measure
from benchmarks.table import print_table

WINDOWS = {"32K": 32_000, "64K": 64_000, "128K": 128_000, "1M": 1_000_000}
CACHED_PRICES = (0.02, 0.1, 0.5)
USUAL_PRICE = 0.1
YARDSTICK = "Rolling summary"
STRATEGIES: dict[str, Strategy] = {
    YARDSTICK: strategies.rolling_summary,
    **{f"Backscroll, `{mode}`": partial(strategies.ours, clearing=mode) for mode in ("off", "pressure", "early")},
    "`ContextEditingMiddleware`": strategies.context_editing,
    "`SummarizationMiddleware`": strategies.summarization,
}


def totals(meters: list[Meter], yardsticks: list[Meter]) -> list[object]:
    total, yardstick = Meter.total(meters), Meter.total(yardsticks)
    return [
        *(f"{total.bill(price) / yardstick.bill(price):.2f}" for price in CACHED_PRICES),
        total.counts["summaries"],
        f"{total.in_view('names'):.3f}",
        f"{total.in_view('old names'):.3f}",
        total.counts["overflows"],
    ]


def by_session(meters: list[Meter], yardsticks: list[Meter]) -> list[str]:
    return [
        f"{meter.bill(USUAL_PRICE) / yardstick.bill(USUAL_PRICE):.2f}, {meter.in_view('names'):.3f}"
        for meter, yardstick in zip(meters, yardsticks, strict=True)
    ]


def by_half(meters: list[Meter], yardsticks: list[Meter]) -> list[str]:
    """Clearing's constants were tuned on the first, third and fifth session."""
    return by_session(*([Meter.total(found[0::2]), Meter.total(found[1::2])] for found in (meters, yardsticks)))


def main(folder: Path) -> None:
    sessions = data.transcripts(folder, data.CODING_AGENTS)
    prices = [f"Bill at {price}" for price in CACHED_PRICES]
    for label, window in WINDOWS.items():
        meters = {
            name: [measure(strategy, window, messages) for messages in sessions.values()]
            for name, strategy in STRATEGIES.items()
        }
        print_table(
            [label, *prices, "Summary calls", "Names in view", "Old names", "Requests over the window"],
            ([name, *totals(found, meters[YARDSTICK])] for name, found in meters.items()),
        )
        print_table(
            [f"{label}: bill at {USUAL_PRICE}, names in view", *sessions, "Tuned on", "The others"],
            (
                [name, *by_session(found, meters[YARDSTICK]), *by_half(found, meters[YARDSTICK])]
                for name, found in meters.items()
            ),
        )
    counts = Meter.total(meters[YARDSTICK]).counts
    print(f"\n{counts['requests']:,} requests; {counts['names']:,} names used, {counts['old names']:,} of them old")


if __name__ == "__main__":
    main(data.data_folder(__doc__))

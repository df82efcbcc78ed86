"""`backscroll replay` on twelve real coding logs, at fixed prices and beside LangChain's middlewares."""

from pathlib import Path

from backscroll.models.prices import Prices
from backscroll.replay import report, strategies
from backscroll.replay.comparison import Comparison, Result, as_assignments
from backscroll.replay.recording import Recording, recordings_in
from backscroll.settings import Settings
from benchmarks import data
from benchmarks.bill import middlewares
from benchmarks.table import print_table

ANTHROPIC, DEEPSEEK = Prices(), Prices(cached=0.02, fresh=1, output=2, cache_seconds=12 * 3600)
CASES = {
    "128K, Anthropic's": (128_000, ANTHROPIC),
    "1M, Anthropic's": (1_000_000, ANTHROPIC),
    "1M, DeepSeek's": (1_000_000, DEEPSEEK),
}


def compared(recordings: list[Recording], window: int, prices: Prices) -> Comparison:
    found, cold = Comparison(Settings(context_window=window), prices=prices), {"cache_seconds": prices.cache_seconds}
    for settings in (cold, {"clearing": "early"}, {"working_tokens": 64_000}, {"working_tokens": 64_000, **cold}):
        found.results.append(Result(f"`{as_assignments(settings)}`", strategies.engine, settings))
    found.results += [
        Result("`ContextEditingMiddleware`", middlewares.context_editing),
        Result("`SummarizationMiddleware`", middlewares.summarization),
    ]
    for recording in recordings:
        found.add(recording)
    return found


def row(tuned: Comparison, unseen: Comparison, first: Result, second: Result) -> list[object]:
    ratio = (first.cost + second.cost) / (tuned.yardstick.cost + unseen.yardstick.cost)
    rereads = (first.rereads + second.rereads) / (tuned.edits + unseen.edits)
    counts = first.summary_calls + second.summary_calls, first.over_window + second.over_window
    held_out = f"{unseen.ratio(second):.2f}, {second.rereads / unseen.edits:.3f}"
    return [first.name, f"{ratio:.2f}, {rereads:.3f}", held_out, *counts]


def usage_row(recording: Recording) -> list[object]:
    """The error of the estimated bill, with the usual overhead and then with the log's own."""

    def check(**options: int) -> dict[str, float]:
        found = Comparison(Settings(context_window=1_000_000), **options)
        del found.results[2:]
        found.add(recording)
        return report.usage_check(found) or {}

    usual = check()
    own = check(overhead=int(usual["overhead"]))
    return [
        Path(recording.name).name,
        usual["requests"],
        f"{usual['error']:+.0%}",
        usual["overhead"],
        f"{own['error']:+.0%}",
    ]


def main(folder: Path) -> None:
    transcripts = (path for agent in data.CODING_AGENTS for path in folder.glob(f"transcripts/{agent}/*"))
    recordings = [
        one for path in [*sorted(folder.glob("sessions/*")), *sorted(transcripts)] for one in recordings_in(path)
    ]
    for label, (window, prices) in CASES.items():
        tuned, unseen = (compared(recordings[start::2], window, prices) for start in (0, 1))
        pairs = zip([*tuned.results, tuned.floor], [*unseen.results, unseen.floor], strict=True)
        header = [f"{label} prices", "Bill, rereads", "On the six unseen", "Summary calls", "Over the window"]
        print_table(header, (row(tuned, unseen, *pair) for pair in pairs))
    print_table(["Log", "Requests", "Error", "Its overhead", "Error with that"], map(usage_row, recordings))


if __name__ == "__main__":
    main(data.data_folder(__doc__))

"""What a 16K view still holds, what its summaries cost, and whether it fits by a real tokenizer."""

import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from backscroll.history.events import Message
from benchmarks import data
from benchmarks.engine import FillerModel, scratch_database
from benchmarks.table import print_table
from tests.support.talk import tokens_of
from tests.support.tokenizer import true_count

WINDOW, RESERVE = 16_000, 2000
LOOK_AHEAD = 20  # messages
# The benchmark's own idea of a name, apart from the engine's.
NAME = re.compile(
    r"\b[\w-]+\.(?:py|[jt]sx?|go|md|json|toml|ya?ml|swift|html|css|sh)\b|\b[A-Za-z]+(?:_\w+|[a-z][A-Z]\w+)\b"
)
SECTIONS = {"quotes": r"user-\w+", "ledger": "ledger", "names": "names"}
RULES = {
    "English": [
        "Never change anything under vendor/, whatever the tests say.",
        "From now on, write all money amounts in cents.",
        "By the way, the staging database is read-only, so don't run migrations against it.",
        "Use British spelling in every comment.",
    ],
    "Chinese": [
        "以后所有金额都用分做单位。",
        "不要改动 vendor 目录下的任何文件。",
        "提交信息必须用中文写。",
        "回答的时候请用繁体字。",
    ],
}


class Agent(NamedTuple):
    step: Callable[[list[Message]], list[Message]]  # new messages -> the view to send
    prompts: list[str]  # all that its summariser was sent


Engine = Callable[[], AbstractContextManager[Agent]]


@contextmanager
def ours(clearing: str = "off", window: int = WINDOW) -> Iterator[Agent]:
    with scratch_database() as db:
        model = FillerModel()
        session = db.session("s", context_window=window, summary_model=model, clearing=clearing)

        def step(messages: list[Message]) -> list[Message]:
            session.extend(messages)
            return session.context()

        yield Agent(step, model.prompts)


@contextmanager
def newest_only() -> Iterator[Agent]:
    """The simplest rival: the newest 12,800 tokens."""
    view: list[Message] = []

    def step(messages: list[Message]) -> list[Message]:
        view.extend(messages)
        while len(view) > 1 and real_tokens(view) > 12_800:
            del view[0]
        return list(view)

    yield Agent(step, [])


def replay(agent: Agent, messages: list[Message]) -> Iterator[tuple[int, list[Message]]]:
    """The view before each of the model's replies, with how many messages had come by then."""
    cuts = [at for at, message in enumerate(messages) if at and message["role"] == "assistant"]
    for start, end in pairwise([0, *cuts, len(messages)]):
        yield end, agent.step(messages[start:end])


_count = cache(true_count)


def real_tokens(messages: list[Message]) -> int:
    return sum(4 + _count(data.text_of(message)) for message in messages)


@cache
def names_in(text: str) -> frozenset[str]:
    return frozenset(NAME.findall(text.replace("\\n", " ").replace("\\t", " ")))


def needed_later(before: set[str], after: list[Message]) -> set[str]:
    """Names from before a cut that the next tool calls use, before anything shows them again."""
    needed: set[str] = set()
    unshown = set(before)
    for message in after[:LOOK_AHEAD]:
        unshown -= names_in(message.get("content") or "")
        for call in message.get("tool_calls", ()):
            needed |= unshown & names_in(re.sub(r'"\w+":', " ", call["function"]["arguments"]))
    return needed


def coding_sessions(engine: Engine, logs: dict[str, list[Message]], label: str) -> dict[str, str]:
    needs: list[tuple[str, bool]] = []  # a name, and whether the view had it
    sent = raw = 0
    for messages in logs.values():
        with engine() as agent:
            seen: set[str] = set()
            read = tokens = 0
            for end, view in replay(agent, messages):
                seen.update(*(names_in(data.text_of(message)) for message in messages[read:end]))
                tokens, read = tokens + real_tokens(messages[read:end]), end
                if tokens > WINDOW:
                    text = "\n".join(map(data.text_of, view))
                    needs += [(name, name in text) for name in needed_later(seen, messages[end:])]
            sent, raw = sent + sum(map(true_count, agent.prompts)), raw + tokens
    files = [kept for name, kept in needs if "." in name]
    return {
        f"Names needed later, still in view: {label}": f"{statistics.mean(kept for _, kept in needs):.3f}",
        f"File names among them: {label}": f"{statistics.mean(files):.3f}",
        f"Summariser input ÷ raw tokens: {label}": f"{sent / raw:.3f}",
    }


def section_sizes(logs: dict[str, list[Message]]) -> dict[str, float]:
    """The mean tokens of each section that code writes, over all the checkpoints of a 64K window."""
    checkpoints: set[str] = set()
    for messages in logs.values():
        with ours(window=64_000) as agent:
            texts = (data.text_of(message) for _, view in replay(agent, messages) for message in view[:2])
            checkpoints.update(text for text in texts if text.startswith("<backscroll-checkpoint>"))

    def size(tags: str, text: str) -> int:
        return sum(true_count(found[0]) for found in re.finditer(rf"(?ms)^<({tags})>$.*?^</\1>$", text))

    return {name: statistics.mean(size(tags, text) for text in checkpoints) for name, tags in SECTIONS.items()}


def rules(engine: Engine, folder: Path) -> dict[str, str]:
    """Each rule is given once, early in a real conversation that then goes on for 400 turns."""
    talks = {"English": next(data.english_chats(folder)).messages * 2, "Chinese": data.chinese_chat(folder)}
    results = {}
    for language, given in RULES.items():
        messages = talks[language][: 2 * (400 + 5 * len(given))]
        for number, rule in enumerate(given):
            at = next(at for at in range(10 * number + 4, len(messages)) if messages[at]["role"] == "user")
            messages[at] = {"role": "user", "content": f"{messages[at]['content']} {rule}" if number % 2 else rule}
        with engine() as agent:
            views = [view for _, view in replay(agent, messages)]
        text = "\n".join(map(data.text_of, views[-1]))
        changes = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(views))
        results[f"{language} rules there word for word"] = f"{sum(rule in text for rule in given)} of {len(given)}"
        results[f"Changes of the prefix per 100 turns, {language}"] = f"{100 * changes / len(views):.1f}"
    return results


def fitting(engine: Engine, folder: Path) -> dict[str, str]:
    sizes = []
    for messages in [*data.transcripts(folder).values(), data.chinese_chat(folder)]:
        with engine() as agent:
            sizes += [real_tokens(view) for _, view in replay(agent, messages)]
    fit = sum(size <= WINDOW - RESERVE for size in sizes)
    return {"Views that fit by DeepSeek's tokenizer": f"{fit:,} of {len(sizes):,}"}


def report(engines: dict[str, Engine], folder: Path) -> None:
    transcripts, tuning = data.transcripts(folder, data.CODING_AGENTS), data.sessions(folder, "tuning")
    unseen = data.sessions(folder, "unseen")
    columns = [
        coding_sessions(one, transcripts, "transcripts")
        | coding_sessions(one, tuning, "tuning")
        | coding_sessions(one, unseen, "unseen")
        | rules(one, folder)
        | fitting(one, folder)
        for one in engines.values()
    ]
    print_table(["Measure", *engines], ([measure, *(column[measure] for column in columns)] for measure in columns[0]))


if __name__ == "__main__":
    folder = data.data_folder(__doc__)
    engines = {f"Backscroll, `{clearing}`": partial(ours, clearing) for clearing in ("off", "pressure")}
    report({**engines, "Newest 12.8k tokens": newest_only}, folder)
    sizes = section_sizes(data.sessions(folder, "unseen"))
    print("\nTokens at 64K, unseen logs:", ", ".join(f"{name} {size:,.0f}" for name, size in sizes.items()))
    sessions = {**data.transcripts(folder), "Chinese chat": data.chinese_chat(folder)}
    ratios = {name: tokens_of(messages) / real_tokens(messages) for name, messages in sessions.items()}
    print(f"\nEstimate ÷ true count, by session: {min(ratios.values()):.2f} to {max(ratios.values()):.2f}", end="")
    print(f" (median {statistics.median(ratios.values()):.2f}; highest on {max(ratios, key=ratios.__getitem__)})")

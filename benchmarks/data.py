"""The public data sets, read from the folder that each benchmark is given."""

import argparse
import gzip
import json
import random
import re
from collections.abc import Iterator
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Literal, NamedTuple

from backscroll.formats.reader.files import read_transcript
from backscroll.formats.wire.openai_chat import as_chat
from backscroll.history.events import Message

CODING_AGENTS = ("pi", "claude-code", "codex")

# Settings are chosen on the "tuning" part of a set of questions. The "unseen" part is only ever reported.
Split = Literal["tuning", "unseen"]


class Question(NamedTuple):
    text: str
    evidence: set[int]  # positions in the conversation


class Haystack(NamedTuple):
    messages: list[Message]
    questions: list[Question]


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds transcripts/, sessions/ and retrieval/")
    return parser


def data_folder(description: str | None) -> Path:
    return Path(parser_of(description).parse_args().data)


def locomo(data: Path, split: Split) -> Iterator[Haystack]:
    """Three conversations for tuning and two unseen, less the adversarial questions, which have no answer there."""
    samples = json.loads((data / "retrieval/locomo-5.json").read_bytes())
    for sample in samples[:3] if split == "tuning" else samples[3:]:
        talk = sample["conversation"]
        turns = [turn for name, value in talk.items() if re.fullmatch(r"session_\d+", name) for turn in value]
        place = {turn["dia_id"]: at for at, turn in enumerate(turns)}
        role = {talk["speaker_a"]: "user", talk["speaker_b"]: "assistant"}
        messages = [{"role": role[turn["speaker"]], "content": f"{turn['speaker']}: {turn['text']}"} for turn in turns]
        questions = [
            Question(qa["question"], {place[id] for id in qa["evidence"] if id in place})
            for qa in sample["qa"]
            if qa["category"] != 5
        ]
        yield Haystack(messages, [question for question in questions if question.evidence])


def longmemeval(data: Path, split: Split) -> Iterator[Haystack]:
    """The file of 30 questions and the first 40 of the file of 120 for tuning, and the other 80 unseen."""
    with (
        gzip.open(data / "retrieval/longmemeval-30.jsonl.gz") as thirty,
        gzip.open(data / "retrieval/longmemeval-120.jsonl.gz") as others,
    ):
        lines = chain(thirty, islice(others, 40)) if split == "tuning" else islice(others, 40, None)
        for sample in map(json.loads, lines):
            turns = [turn for session in sample["haystack_sessions"] for turn in session]
            if evidence := {at for at, turn in enumerate(turns) if turn.get("has_answer")}:
                messages = [{"role": turn["role"], "content": turn["content"]} for turn in turns]
                yield Haystack(messages, [Question(sample["question"], evidence)])


def coding_logs(data: Path, split: Split) -> Iterator[Haystack]:
    """Model-labelled questions over the coding agents' logs. They go to the two parts in turn."""
    labels = json.loads(Path(__file__).with_name("coding_questions.json").read_bytes())
    parts = cycle(("tuning", "unseen"))
    for name, messages in transcripts(data, CODING_AGENTS).items():
        chosen = [label for label in labels.get(name, ()) if next(parts) == split]
        yield Haystack(messages, [Question(label["question"], set(label["evidence"])) for label in chosen])


def english_chats(data: Path) -> Iterator[Haystack]:
    """Thirty long chats, for the benchmarks that need text and no labels."""
    return islice(longmemeval(data, "tuning"), 30)


def chinese_chat(data: Path) -> list[Message]:
    people = json.loads((data / "retrieval/memorybank-zh.json").read_bytes()).values()
    turns = [turn for person in people for day in person["history"].values() for turn in day]
    return [
        {"role": role, "content": turn[key]}
        for turn in turns
        for role, key in (("user", "query"), ("assistant", "response"))
    ]


def transcripts(
    data: Path, agents: tuple[str, ...] = (*CODING_AGENTS, "openai-chat", "dsh")
) -> dict[str, list[Message]]:
    """Each as OpenAI chat messages, whole: the checkpoints that its own host wrote are left out."""
    found = {}
    for agent in agents:
        for path in sorted((data / "transcripts" / agent).rglob("*.json*")):
            name = path.parent.name if agent == "dsh" else path.stem
            found[f"{agent}/{name}"] = _as_chat(path)
    return found


def sessions(data: Path, split: Split) -> dict[str, list[Message]]:
    """Six long Claude Code logs, as `transcripts` gives them. They go to the two parts in turn."""
    paths = sorted((data / "sessions").glob("*.jsonl.zst"))[split == "unseen" :: 2]
    return {path.name.partition(".")[0]: _as_chat(path) for path in paths}


def _as_chat(path: Path) -> list[Message]:
    log = read_transcript(path)
    entries = [entry for entry in log.entries if entry.summary is None and entry.original is None]
    return as_chat(log.format.read(entry.message) for entry in entries)


def text_of(message: Message) -> str:
    calls = (f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls", ()))
    return "\n".join([message.get("content") or "", *calls])


def long_session(data: Path, events: int) -> list[Message]:
    """English, Chinese, code and logs at about 870 bytes an event. Each has a rare word of its own."""
    rng = random.Random(0)
    sources = [
        (0.6, [text_of(message) for messages in transcripts(data, CODING_AGENTS).values() for message in messages]),
        (0.3, [message["content"] for haystack in english_chats(data) for message in haystack.messages]),
        (0.1, [message["content"] for message in chinese_chat(data)]),
    ]
    shares, texts = [share for share, _ in sources], ["\n".join(texts) for _, texts in sources]
    messages = []
    for seq in range(events):
        text = rng.choices(texts, shares)[0]
        size = 30 + int(rng.expovariate(1 / 830)) // (3 if text is texts[-1] else 1)
        start = rng.randrange(len(text) - size)
        content = f"{text[start : start + size]} {rare_word(seq)}"
        messages.append({"role": "assistant" if seq % 2 else "user", "content": content})
    return messages


def rare_word(seq: int) -> str:
    return f"ref{seq * 2654435761 % 16**8:08x}"

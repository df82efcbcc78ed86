"""How many rules and lifts the cue words keep with no model, and what they call a rule in real logs and chats."""

import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from backscroll.compaction.checkpoint.cues import Role, read, standing_rules
from backscroll.formats.reader.files import read_transcript
from backscroll.history.events import Kind, Origin
from benchmarks import data
from benchmarks.table import print_table

HALVES = {"Tuning": 0, "Held out": 1}
HELD_OUT_LOGS = ("claude-code-2", "claude-code-4", "claude-code-6")


def labelled(label: str, half: int) -> list[str]:
    languages = tomllib.loads(Path(__file__).with_name("rule_sentences.toml").read_text(encoding="utf-8"))
    return [sentence for lists in languages.values() for sentence in lists[label][half::2]]


def found(label: str, half: int, *roles: Role) -> str:
    sentences = labelled(label, half)
    return f"{sum(read(sentence)[0] in roles for sentence in sentences)} of {len(sentences)}"


def called(label: str, half: int) -> str:
    sentences = labelled(label, half)
    return f"{sum(bool(standing_rules(sentence)) for sentence in sentences)} of {len(sentences)}"


def typed_in(paths: Iterable[Path]) -> Iterator[str]:
    for log in map(read_transcript, paths):
        for content in (log.format.read(entry.message) for entry in log.entries):
            if content.origin is Origin.USER:
                yield "\n".join(part.text for part in content.parts if part.kind is Kind.TEXT).strip()


def real_messages(folder: Path) -> dict[str, list[str]]:
    sessions = sorted((folder / "sessions").iterdir())
    held_out = [path for path in sessions if path.name.startswith(HELD_OUT_LOGS)]
    others = [path for agent in data.CODING_AGENTS for path in sorted((folder / "transcripts" / agent).iterdir())]
    chats = [message for chat in data.locomo(folder, "unseen") for message in chat.messages]
    return {
        "Tuning logs": list(typed_in(path for path in sessions + others if path not in held_out)),
        "Held-out logs": list(typed_in(held_out)),
        "English chats": [message["content"].partition(": ")[2] for message in chats],
        "Chinese chat": [message["content"] for message in data.chinese_chat(folder) if message["role"] == "user"],
    }


if __name__ == "__main__":
    folder = data.data_folder(__doc__)
    measures = {
        "Rules kept first": ("rule", Role.RULE),
        "Lifts found": ("lift", Role.LIFT),
        "Lifts found if they name the rule's subject": ("lift", Role.LIFT, Role.PERMIT),
        "Other sentences kept first": ("other", Role.RULE, Role.LIFT),
    }
    rows = [
        [name, *(found(label, half, *roles) for half in HALVES.values())] for name, (label, *roles) in measures.items()
    ]
    for name, label in {"Rules called rules": "rule", "Other sentences called rules": "other"}.items():
        rows.append([name, *(called(label, half) for half in HALVES.values())])
    print_table(["Measure", *HALVES], rows)
    for name, messages in real_messages(folder).items():
        rules = [rule for message in messages for rule in standing_rules(message)]
        print(f"\n{name}: {len(rules)} sentences called rules in {len(messages)} messages", *rules, sep="\n  ")

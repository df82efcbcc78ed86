"""How many rules and lifts the cue words find with no model, and how much else they take for one."""

import tomllib
from pathlib import Path

from backscroll.compaction.checkpoint.cues import Role, read
from benchmarks.table import print_table

HALVES = {"Tuning": 0, "Held out": 1}


def labelled(label: str, half: int) -> list[str]:
    languages = tomllib.loads(Path(__file__).with_name("rule_sentences.toml").read_text(encoding="utf-8"))
    return [sentence for lists in languages.values() for sentence in lists[label][half::2]]


def found(label: str, half: int, *roles: Role) -> str:
    sentences = labelled(label, half)
    return f"{sum(read(sentence)[0] in roles for sentence in sentences)} of {len(sentences)}"


if __name__ == "__main__":
    measures = {
        "Rules found": ("rule", Role.RULE),
        "Lifts found": ("lift", Role.LIFT),
        "Lifts found if they name the rule's subject": ("lift", Role.LIFT, Role.PERMIT),
        "Other sentences taken for a rule or a lift": ("other", Role.RULE, Role.LIFT),
    }
    rows = (
        [name, *(found(label, half, *roles) for half in HALVES.values())] for name, (label, *roles) in measures.items()
    )
    print_table(["Measure", *HALVES], rows)

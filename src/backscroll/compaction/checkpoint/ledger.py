"""What the agent did, read by code from its tool calls."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from backscroll.compaction.calls.actions import Action, attempts_of, polled_job
from backscroll.compaction.calls.endings import Status, ending_of
from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.events import Event, Kind, Part
from backscroll.history.fold import one_line
from backscroll.history.quoting import inert, well_formed

FILE_ACTIONS = ("changed", "read")

_KEPT_PER_ACTION = 80
_SUBJECT_CHARS = 240
_SHOWN_CHARS = 90
# The nth newest deed of a sort ranks at n times this.
_RANK_STEPS = {"changed": 1, "failed": 2, "ran": 2, "read": 2, "called": 4, "searched": 6, "viewed": 12}
_ROOT = "$ROOT"
_ROOT_LINE = re.compile(r"^ROOT=(/.*)", re.MULTILINE)
_ABSOLUTE_PATH = re.compile(r"(?<![^\s\"'])(?:/[\w.@-]++)++")


class Deed(NamedTuple):
    seq: int
    action: Action
    subject: str
    outcome: str  # the result, or its most telling line
    failed: bool
    status: Status = "done"  # older notes have only `failed`
    job: str = ""  # by which it is polled, while it runs


def collect(earlier: Sequence[Deed], events: Sequence[Event]) -> list[Deed]:
    """The last attempt at each thing, oldest first. So a failure stays until that thing succeeds."""
    deeds = {(deed.action, deed.subject): deed for deed in earlier}
    running = {deed.job: deed for deed in earlier if deed.job}
    calls: dict[str, tuple[int, Part]] = {}
    for event in events:
        for part in event.parts:
            if part.kind is Kind.CALL:
                calls[part.call_id] = event.seq, part
            elif part.kind is Kind.RESULT and part.call_id in calls:
                seq, call = calls.pop(part.call_id)
                polled = running.pop(polled_job(call), None) if running else None
                for deed in [_after_poll(polled, seq, call, part)] if polled else _deeds(seq, call, part):
                    deeds[deed.action, deed.subject] = deed
                    if deed.job:
                        running[deed.job] = deed
    newest_first = sorted(deeds.values(), reverse=True)
    actions = {deed.action for deed in newest_first}
    by_action = ([deed for deed in newest_first if deed.action == action] for action in actions)
    return sorted(deed for group in by_action for deed in group[:_KEPT_PER_ACTION])


def _deeds(seq: int, call: Part, result: Part) -> list[Deed]:
    attempts = attempts_of(call)
    status, line, job = ending_of(call, result)
    deeds = [Deed(seq, action, well_formed(one_line(text, _SUBJECT_CHARS)), "", False) for action, text in attempts]
    # A patch stands or falls whole. Of several looks, the exit code speaks only for the last.
    return [
        deed._replace(outcome=line, failed=status == "failed", status=status, job=job)
        if deed is deeds[-1] or deed.action == deeds[-1].action
        else deed
        for deed in deeds
    ]


def _after_poll(deed: Deed, seq: int, call: Part, result: Part) -> Deed:
    status, line, _ = ending_of(call, result, polls=deed.action)
    job = deed.job if status == "running" else ""
    return deed._replace(seq=seq, outcome=line or deed.outcome, failed=status == "failed", status=status, job=job)


def write(deeds: Sequence[Deed], room: int, say: Phrases) -> str:
    """The newest of each sort first, so that no sort crowds out another."""
    changed = {deed.subject for deed in deeds if deed.action == "changed" and deed.status == "done" and not deed.failed}
    deeds = [deed for deed in deeds if deed.action != "read" or deed.failed or deed.subject not in changed]
    root = _common_folder(deeds)
    seen: Counter[str] = Counter()
    ranked = []
    for deed in reversed(deeds):
        sort = "failed" if deed.failed and deed.action not in ("searched", "viewed") else deed.action
        seen[sort] += 1
        ranked.append((seen[sort] * _RANK_STEPS[sort], Item(deed.seq, inert(_line(deed, root, say)))))
    items = [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
    return section("ledger", f"{say.ledger}\nROOT={root}" if root else say.ledger, items, room, say)


def with_whole_paths(checkpoint: str) -> str:
    root = _ROOT_LINE.search(checkpoint.partition("<ledger>")[2])
    return checkpoint.replace(_ROOT, root[1]) if root else checkpoint


def _line(deed: Deed, root: str, say: Phrases) -> str:
    subject = _shortened(deed.subject, root)
    if deed.action not in FILE_ACTIONS:
        subject = one_line(subject, _SHOWN_CHARS)
    verb = say.ran if deed.action == "called" else getattr(say, deed.action)
    line, outcome = f"#{deed.seq} {verb} {subject}", _shortened(deed.outcome, root)
    if deed.failed or deed.status != "done":
        return f"{line} → " + ": ".join(filter(None, [getattr(say, "failed" if deed.failed else deed.status), outcome]))
    if deed.action in ("ran", "called"):
        return f"{line} → {outcome or say.no_output}"
    return f"{line} → {outcome}" if outcome and deed.action not in FILE_ACTIONS else line


def _common_folder(deeds: Sequence[Deed]) -> str:
    """The deepest folder that holds most of the paths, or "" if writing it once would save little."""
    if any(_ROOT in deed.subject for deed in deeds):
        return ""
    paths = [path for deed in deeds for path in _ABSOLUTE_PATH.findall(deed.subject)]
    folders = Counter(folder for path in paths for folder in accumulate(f"/{name}" for name in path.split("/")[1:]))
    root = max((folder for folder, count in folders.items() if count >= 0.8 * len(paths)), key=len, default="")
    return root if folders[root] * (len(root) - len(_ROOT)) > 3 * len(root) else ""


def _shortened(text: str, root: str) -> str:
    def short(path: re.Match[str]) -> str:
        return _ROOT + path[0].removeprefix(root) if f"{path[0]}/".startswith(f"{root}/") else path[0]

    return _ABSOLUTE_PATH.sub(short, text) if root else text

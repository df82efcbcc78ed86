"""Where the agent's work stands, read by code from its tool calls."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from backscroll.compaction.calls.actions import Action, attempts_of, is_look_up, polled_job
from backscroll.compaction.calls.endings import Status, commits_in, ending_of, is_bad_news
from backscroll.compaction.calls.runs import Run, condensed, runs_of
from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.events import Event, Kind, Part
from backscroll.history.fold import one_line
from backscroll.history.quoting import inert, well_formed

FILE_ACTIONS = ("changed", "read")

_MOST_TOKENS = 1400
_SUBJECT_CHARS = 400
_SHOWN_CHARS = 90
# The nth newest deed of a sort ranks at n times its step. Each tool is a sort of its own, so a rare one ranks well.
_RANK_STEPS = {
    "changed": 1,
    "failed": 1,
    "committed": 2,
    "called": 2,
    "checked": 3,
    "read": 3,
    "ran": 4,
    "looked up": 8,
    "searched": 15,
    "viewed": 30,
}
_WORST_RANK_SHOWN = 40
_KEPT_PER_SORT = 80
_MOST_KEPT = 500
_ROOT = "$ROOT"
_ROOT_LINE = re.compile(r"^ROOT=(/.*)", re.MULTILINE)
_ABSOLUTE_PATH = re.compile(r"(?<![^\s\"'])(?>(?:/[\w.@-]++)+)")
_COMMIT_REPORT = re.compile(r"files? changed|^…?\[?(?:\S++ )?[0-9a-f]{7,40}\]? ")
_FAILED_TEST = re.compile(r"FAIL|\d failed|\d failing")
_FIRST_CD = re.compile(r"\Acd (/\S+?|'[^']++')(?:;| &&) ")
_ARGUMENT = re.compile(r'"(\w++)": "?([^",}]*+)')


class Deed(NamedTuple):
    seq: int
    action: Action | Literal["committed"]
    subject: str  # for a commit, its hash and subject
    outcome: str = ""  # the result, or its most telling line; for a commit, its branch
    status: Status = "done"
    job: str = ""  # by which it is polled, while it runs

    @property
    def runs(self) -> list[Run]:
        """The programs by which a shell command is judged: its checks, or else whatever acts."""
        runs = runs_of(self.subject) if self.action == "ran" else ()
        return [run for run in runs if run.is_check] or [run for run in runs if not (run.is_chore or run.only_looks)]

    @property
    def sort(self) -> str:
        if self.action == "called" and is_look_up(self.subject.partition(" ")[0]):
            return "looked up"
        if self.status == "failed" and self.action in ("changed", "called", "ran") and not self._only_probed:
            return "failed"
        return "checked" if any(run.is_check for run in self.runs) else self.action

    @property
    def _only_probed(self) -> bool:
        """Whether what failed in a command was a look or a throwaway script, which leaves nothing to put right."""
        if self.action != "ran":
            return False
        blames_a_look = any(run.only_looks and f"{run.program}: " in self.outcome for run in runs_of(self.subject))
        return blames_a_look or all(run.is_probe for run in self.runs)

    def without(self, gone: Callable[[Run], bool]) -> list["Deed"]:
        """What is left of a command that succeeded, if anything, when some of its steps are no longer news."""
        rest = self._replace(subject="; ".join(run.text for run in runs_of(self.subject) if not gone(run)))
        return [rest] if rest.runs and self.status == "done" else []


class Standing(NamedTuple):
    """What a run of events left behind. Each list is oldest first."""

    changed: list[Deed]
    commits: list[Deed]
    failures: list[Deed]  # those that nothing later in the run put right


def standing(events: Iterable[Event]) -> Standing:
    deeds = _still_true([], events)
    changed = [deed for deed in deeds if deed.action == "changed" and deed.status == "done"]
    return Standing(changed, *([deed for deed in deeds if deed.sort == sort] for sort in ("committed", "failed")))


def collect(earlier: Sequence[Deed], events: Sequence[Event]) -> list[Deed]:
    """The deeds that are worth carrying to the next checkpoint, oldest first."""
    ranked = _ranked(_still_true(earlier, events))
    return sorted([deed for rank, deed in ranked if rank <= _KEPT_PER_SORT * _RANK_STEPS[deed.sort]][:_MOST_KEPT])


def _still_true(earlier: Sequence[Deed], events: Iterable[Event]) -> list[Deed]:
    """The last attempt at each thing, oldest first. An edit that fails does not undo one that worked."""
    deeds = list(earlier)
    running = {deed.job: deed for deed in earlier if deed.job}
    calls: dict[str, tuple[int, Part]] = {}
    for event in events:
        for part in event.parts:
            if part.kind is Kind.CALL:
                calls[part.call_id] = event.seq, part
            elif part.kind is Kind.RESULT and part.call_id in calls:
                seq, call = calls.pop(part.call_id)
                polled = running.pop(polled_job(call), None) if running else None
                new = [_after_poll(polled, seq, call, part)] if polled else _deeds(seq, call, part)
                running |= {deed.job: deed for deed in new if deed.job}
                if polled:
                    deeds.remove(polled)
                command = polled.subject if polled else call.text
                for deed in new:
                    deeds += _with_commits(deed, command, part, deeds) if deed.action == "ran" else [deed]
    return sorted(_not_superseded(deeds))


def _deeds(seq: int, call: Part, result: Part) -> list[Deed]:
    status, line, job = ending_of(call, result)
    deeds = [
        Deed(seq, action, well_formed(one_line(condensed(text) if action == "ran" else text, _SUBJECT_CHARS)))
        for action, text in attempts_of(call)
    ]
    # A patch stands or falls whole. Of several looks, the exit code speaks only for the last.
    return [_ended(deed, status, line, job) if deed.action == deeds[-1].action else deed for deed in deeds]


def _after_poll(deed: Deed, seq: int, call: Part, result: Part) -> Deed:
    assert deed.action != "committed"
    status, line, _ = ending_of(call, result, polls=deed.action)
    return _ended(deed._replace(seq=seq), status, line or deed.outcome, deed.job if status == "running" else "")


def _ended(deed: Deed, status: Status, line: str, job: str) -> Deed:
    if any(run.is_check for run in deed.runs):
        # A pipe hides a check's exit code behind that of its filter.
        if status == "done" and is_bad_news(line):
            status = "failed"
        elif status == "failed" and not line and "| grep " in deed.subject:
            status = "no_match"
    elif status == "done" and line.startswith("…") and any(run.only_looks for run in runs_of(deed.subject)):
        line = ""  # it is only the end of a file or a listing
    return deed._replace(outcome=line, status=status, job=job)


def _with_commits(deed: Deed, command: str, result: Part, earlier: list[Deed]) -> list[Deed]:
    """The commits that a command made, and the command if it did more. An amended commit is taken out of `earlier`."""
    found = commits_in(command, result.text)
    commits = [Deed(deed.seq, "committed", well_formed(one_line(text, _SHOWN_CHARS)), on) for text, on in found]
    if not commits:
        return [deed]
    last = next((one for one in reversed(earlier) if one.action == "committed"), None)
    if last and " --amend" in deed.subject and last.outcome == commits[0].outcome:
        earlier.remove(last)
    if deed.status != "done":
        return [deed, *commits]
    rest = deed._replace(outcome="") if _COMMIT_REPORT.search(deed.outcome) else deed
    return [*rest.without(lambda run: run.name == "git commit"), *commits]


def _not_superseded(deeds: Sequence[Deed]) -> Iterator[Deed]:
    """A check gives way to a later one that covers it, and any other failure to a later try at the same thing."""
    seen: set[tuple[str, str, str | None]] = set()
    succeeded: dict[str, list[set[str]]] = {}
    later: dict[str, set[Run]] = {}
    for deed in reversed(deeds):
        # What took effect gives way only to the same effect: neither a failure nor a second refund undoes a refund.
        effect = {"changed": "", "called": deed.outcome}.get(deed.sort) if deed.status == "done" else None
        if (deed.action, deed.subject, effect) in seen:
            continue
        seen |= {(deed.action, deed.subject, effect), (deed.action, deed.subject, None)}
        if deed.action in ("changed", "called"):
            aim, values = _aim(deed)
            if deed.status == "done":
                succeeded.setdefault(aim, []).append(values)
            elif any(values <= others for others in succeeded.get(aim, ())):
                continue
        runs = deed.runs
        tests = [run for run in runs if "test" in run.name] if _FAILED_TEST.search(deed.outcome) else []
        is_repeated = (
            any(new.repeats(run, deed.outcome) for new in later.get(run.program, ())) for run in tests or runs
        )
        if deed.sort in ("failed", "checked") and runs and not deed.job and all(is_repeated):
            yield from deed._replace(outcome="").without(lambda run: run.is_check)
        else:
            yield deed
        if deed.status in ("done", "failed", "no_match"):
            for run in runs_of("git commit") if deed.action == "committed" else runs:
                later.setdefault(run.program, set()).add(run)


def _aim(deed: Deed) -> tuple[str, set[str]]:
    """What a second try shares with an edit or a call: the end of its path, or its tool and its values of any type."""
    if deed.action == "changed":
        return "/".join(deed.subject.split("/")[-2:]), set()
    tool, _, arguments = deed.subject.partition(" ")
    return tool, {f"{name}={value}" for name, value in _ARGUMENT.findall(arguments)} or {arguments} - {"{}"}


def _ranked(deeds: Sequence[Deed]) -> list[tuple[int, Deed]]:
    """Best first: the newest of each sort, so that no sort crowds out another."""
    seen: Counter[tuple[str, str]] = Counter()
    ranked = []
    for deed in reversed(deeds):
        sort = deed.sort
        group = sort, deed.subject.partition(" ")[0] if deed.action == "called" else ""
        seen[group] += 1
        ranked.append((seen[group] * _RANK_STEPS[sort], deed))
    return sorted(ranked, key=lambda pair: pair[0])


def write(deeds: Sequence[Deed], room: int, say: Phrases) -> str:
    """Old look-ups are left out even where there is room, since the agent pays for them at every step."""
    paths = [deed for deed in deeds if deed.action in FILE_ACTIONS and deed.status == "done"]
    telling = [deed for deed in deeds if _tells_something(deed, paths)]
    best = [deed for rank, deed in _ranked(telling) if rank <= _WORST_RANK_SHOWN]
    best = _without_usual_cd(best)
    root = _common_folder(best)
    last_change = max((deed.seq for deed in paths if deed.action == "changed"), default=0)

    def line(deed: Deed) -> str:
        """A check may have been put right under another name, so what is known of it is said."""
        is_old = deed.sort == "failed" and deed.action == "ran" and deed.seq < last_change
        return _line(deed, root, say) + f" ({say.not_rerun})" * is_old

    items = [Item(deed.seq, inert(line(deed))) for deed in best]
    title = f"{say.ledger}\nROOT={root}" if root else say.ledger
    return section("ledger", title, items, min(room, _MOST_TOKENS), say, total=len(telling))


def with_whole_paths(checkpoint: str) -> str:
    root = _ROOT_LINE.search(checkpoint.partition("<ledger>")[2])
    return checkpoint.replace(_ROOT, root[1]) if root else checkpoint


def _tells_something(deed: Deed, paths: Sequence[Deed]) -> bool:
    if deed.action == "read":
        others = (other.subject for other in paths if other is not deed)
        return deed.status == "done" and not any(f"/{path}".endswith(f"/{deed.subject}") for path in others)
    return deed.action != "ran" or deed.status != "done" or bool(deed.runs)


def _without_usual_cd(deeds: Sequence[Deed]) -> list[Deed]:
    """If every command that changes folder goes to the same one, that is simply where the agent works."""
    if len({found[1] for deed in deeds if (found := _FIRST_CD.match(deed.subject))}) != 1:
        return list(deeds)
    return [deed._replace(subject=_FIRST_CD.sub("", deed.subject)) for deed in deeds]


def _line(deed: Deed, root: str, say: Phrases) -> str:
    if deed.action == "committed":
        return f"#{deed.seq} commit {deed.subject}"
    subject = _shortened(deed.subject, root)
    if deed.action not in FILE_ACTIONS:
        subject = one_line(subject, _SHOWN_CHARS)
    verb = say.ran if deed.action == "called" else getattr(say, deed.action)
    if deed.action == "changed" and deed.status != "done":
        verb = say.tried_to_change
    line, outcome = f"#{deed.seq} {verb} {subject}", _shortened(deed.outcome, root)
    if deed.status != "done":
        return f"{line} → " + ": ".join(filter(None, [getattr(say, deed.status), outcome]))
    if deed.sort == "looked up" and outcome.endswith("…") and not outcome.startswith(("{", "[")):
        return line  # the first line of a page is only its heading
    if deed.action == "called":
        return f"{line} → {outcome or say.no_output}"
    return f"{line} → {outcome}" if outcome and deed.action not in FILE_ACTIONS else line


def _common_folder(deeds: Sequence[Deed]) -> str:
    """The folder that saves the most by being written once, or "" if that is little."""
    if any(_ROOT in deed.subject for deed in deeds):
        return ""
    paths = [path for deed in deeds for path in _ABSOLUTE_PATH.findall(deed.subject)]
    folders = Counter(folder for path in paths for folder in accumulate(f"/{name}" for name in path.split("/")[1:-1]))
    savings = {folder: count * (len(folder) - len(_ROOT)) - 3 * len(folder) for folder, count in folders.items()}
    return max((folder for folder in savings if savings[folder] > 0), key=savings.__getitem__, default="")


def _shortened(text: str, root: str) -> str:
    def short(path: re.Match[str]) -> str:
        return _ROOT + path[0].removeprefix(root) if f"{path[0]}/".startswith(f"{root}/") else path[0]

    return _ABSOLUTE_PATH.sub(short, text) if root else text

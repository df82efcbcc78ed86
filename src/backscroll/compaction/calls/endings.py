"""How a tool call ended, in one line, read from the tool's own output and from what a host writes around it."""

import json
import re
from typing import Literal, NamedTuple

from backscroll.compaction.calls.actions import Action, attempts_of
from backscroll.history.events import Part
from backscroll.history.fold import error_lines, is_refusal, one_line
from backscroll.history.quoting import well_formed

Status = Literal["done", "failed", "declined", "no_match", "running"]

_CHARS = 100
_LAST_LINES = 5
_SCANNED_LINES = 400
DECLINED = "The user doesn't want to "  # and what follows may be their words
_NO_MATCH = re.compile(r"No (?:matches|files) found", re.IGNORECASE)
# A file may hold any error, so only one about the file itself shows that it was not read.
_UNREAD = re.compile(
    r"[a-z][^{]{0,200}?(?:does not exist|no such file|file not found|cannot read|exceeds max|is a directory)",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"\b\d{1,9} (?:passed|failed|passing|failing|deselected|errors?|problems?|examples?,|tests?,)(?!\w)"
    r"|no tests ran|^\d{1,9} files? changed"
    r"|^(?:OK(?:$| \()|FAILED \(|BUILD [SF]|Build (?:succ|fail|comp)|All checks passed|Success: |Tests run: |Finished )"
    r"|^(?:[#ℹ] (?:pass|fail) [1-9]|✓ built in|Compiled successfully)"
)
_BAD_VERDICT = re.compile(r"\b[1-9]\d{0,8} (?:fail|error)|FAIL|(?:fail|Failures:|Errors:) [1-9]|Build fail")
_DIAGNOSTIC = re.compile(r"(?:^|[: ])(?:error(?: TS\d+|\[\w+\])?|fatal|panic):|^[\w.]*(?:Error|Exception)(?: \[|:)")
_SCRIPT_BANNER = re.compile(r"> @?[\w./-]++@\d")
_GO_PASS = re.compile(r"ok\s++\S++\s++(?:\(cached\)|[\d.]++s)")
# Warnings, the script that a package manager echoes, a mark of truncation, and lines with no word.
_ASIDE = re.compile(r"Warning: |^(?:WARNING|npm (?:warn|notice)|\[notice\]|> )|(?:lines|tokens) truncated|^\W*+$")
# A line with no word in it, a banner or heading, code or markup, or one of a list of files.
_SAYS_NOTHING = re.compile(r"^(?!.*(?:\b[A-Za-z]{2,}\b|[^\x00-\x7f]))|^[=-]{3}.*[=-]{3}$|[{;,:>]$|^create mode ")
_COMMITS = re.compile(r"\bgit\b[^|;&]{0,200}? (?:commit|cherry-pick|revert)\b")
_COMMIT = re.compile(r"(?:\[(?P<branch>[^\]]{1,200}?) (?=\w++\]))?(?P<hash>[0-9a-f]{7,40})\]? (?P<subject>.++)")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
_CODEX_HEADER = ("Command: ", "Chunk ID: ", "Wall time: ", "Exit code: ")
# Whole lines. They count only at the start or the end of a result, since output may quote anything.
_FRAME = re.compile(
    r"(?:Process exited with code|Command exited with code|Exit code:?|\[exit code:|<exit_code>"
    r"|\[Command (?:finished|failed|succeeded) with exit code|\[The command completed with exit code)"
    r" ?(?P<code>-?\d{1,10})(?:\.?\]|</exit_code>)?"
    r"|(?:Process running with session ID|Command running in background with ID:|started background job"
    r"|\[still running after \d++ms; moved to background job) (?P<job>[\w-]++).*|The command keeps running in the b.*"
    r"|(?P<running><status>running</status>|\[status: running.*)"
    r"|\[status: (?:\w++, exit code: (?P<job_code>-?\d{1,10})\]|.*)"
    r"|</?(?:stdout|stderr|content)>|<(?:status|timestamp|path|type)>.*|\[stderr\]"
    r"|\((?:Bash completed with )?no output\)|\[No output\]|<no output>"
    r"|\(no new output\)|\(Omitted .*|Shell cwd was reset to .*"
    r"|\((?:Open file|Current directory): .*|bash-\$|\[(?:Current working directory|Python interpreter): .*"
)


class Output(NamedTuple):
    lines: list[str]  # stripped, and none is blank
    code: int | None = None
    running: bool = False
    job: str = ""  # by which a running command is polled


class Ending(NamedTuple):
    status: Status  # "done" is no promise of success: some hosts flag no failures
    line: str  # the output if it is short, or else "…" and its most telling line; "" if it has none
    job: str = ""  # by which a running command is polled


def ending_of(call: Part, result: Part, *, polls: Action | None = None) -> Ending:
    """`polls` is the action of the running command, if the call only asks about one."""
    action = polls or next((attempt.action for attempt in reversed(attempts_of(call))), "called")
    output = _output_of(result.text)
    status = _status(action, output, result.failed or result.text.startswith("<tool_use_error>"))
    if status in ("declined", "no_match"):
        return Ending(status, "")
    return Ending(status, well_formed(_line(action, status, output.lines)), output.job)


def is_bad_news(line: str) -> bool:
    """Whether the line of an ending says that a test, a build or a linter did not pass."""
    line = line.removeprefix("…")
    return bool(_BAD_VERDICT.search(line) or _DIAGNOSTIC.search(line)) or "no tests ran" in line


def commits_in(command: str, result: str) -> list[tuple[str, str]]:
    """The hash and subject of each commit that a command made, with its branch if git named it.

    A quiet commit is known by a line of `git log --oneline` whose subject the command gave.
    """
    if not _COMMITS.search(command.replace("\\n", " ")):
        return []
    commits: dict[str, tuple[str, str]] = {}
    for found in filter(None, map(_COMMIT.fullmatch, _output_of(result).lines)):
        if found["branch"] or (not commits and found["subject"] in command):
            commits[found["hash"]] = f"{found['hash']} {found['subject']}", found["branch"] or ""
    return list(commits.values())


def _status(action: Action, output: Output, flagged: bool) -> Status:
    if output.running:
        return "running"
    first = output.lines[0] if output.lines else ""
    if (flagged or action == "changed") and first.startswith(DECLINED):
        return "declined"
    # A search exits with 1 when it finds nothing, and prints a message when it fails.
    if action == "searched" and output.code in (None, 0, 1):
        is_silent = not first or (flagged and output.lines in (["Error"], ["0"]))
        if is_silent or _NO_MATCH.match(first):
            return "no_match"
    is_unread = action == "read" and len(output.lines) == 1 and _UNREAD.match(first)
    # OpenAI's formats have no flag for a failure, but an editor's result is only its verdict.
    return "failed" if flagged or output.code or is_unread or (action == "changed" and is_refusal(first)) else "done"


def _line(action: Action, status: Status, lines: list[str]) -> str:
    if action == "ran" and any(map(_SCRIPT_BANNER.match, lines)):
        lines = [line for line in lines if not line.startswith("> ")]
    if sum(len(line) + 1 for line in lines) <= _CHARS + 1:
        return one_line(" ".join(lines), _CHARS)
    if action != "ran":
        is_content = action in ("read", "searched", "viewed") and status != "failed"
        return "" if is_content else one_line(lines[0], _CHARS).removesuffix("…") + "…"
    lines = [line[: _CHARS * 4] for line in lines[-_SCANNED_LINES:]]
    line = _telling_line(lines, status == "failed")
    is_empty = status != "failed" and _SAYS_NOTHING.search(line) and not is_bad_news(line)
    return "" if is_empty else "…" + one_line(line, _CHARS)


def _telling_line(lines: list[str], failed: bool) -> str:
    """Bad news comes before good, since a pipe or a later step can hide a failure's exit code."""
    if failures := [line for line in lines if line.startswith(("--- FAIL: ", "FAIL\t"))]:
        return failures[0]
    verdicts = [line.strip("=- ") for line in lines if _VERDICT.search(line)]
    if bad := [line for line in verdicts if _BAD_VERDICT.search(line)]:
        return bad[-1]
    if not failed and (passed := sum(bool(_GO_PASS.match(line)) for line in lines)):
        return f"ok ({passed} packages)" if passed > 1 else "ok"
    errors = [line for line in lines if _DIAGNOSTIC.search(line)]
    ending = [line for line in lines if not _ASIDE.search(line)][-_LAST_LINES:] or lines
    if failed:
        return (errors or verdicts or error_lines("\n".join(lines), _SCANNED_LINES) or ending)[-1]
    late_errors = [line for line in errors if line in ending]
    return (late_errors or verdicts or errors or ending)[-1]


def _output_of(result: str) -> Output:
    """The tool's own output, apart from what a host writes around it."""
    if result.startswith('{"output"') and (output := _from_json(result)):
        return output
    header = ""
    if result.startswith(_CODEX_HEADER) and "\nOutput:" in result:
        header, _, result = result.partition("\nOutput:")
    elif result.startswith("<tool_use_error>"):
        result = result.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    lines = _lines(result)
    frames = [frame for line in _lines(header) if (frame := _FRAME.fullmatch(line))]
    if not header:
        for _ in ("end", "start"):
            while lines and (frame := _FRAME.fullmatch(lines[-1])):
                frames.append(frame)
                lines.pop()
            lines.reverse()
    found = {name: value for frame in frames for name, value in frame.groupdict().items() if value}
    code = found.get("code") or found.get("job_code")
    return Output(lines, int(code) if code else None, "job" in found or "running" in found, found.get("job", ""))


def _from_json(result: str) -> Output | None:
    try:
        fields = json.loads(result)
    except (ValueError, RecursionError):
        return None
    match fields:
        case {"output": str(text), "metadata": {"exit_code": int(code)}}:
            return Output(_lines(text), code)
    return None


def _lines(text: str) -> list[str]:
    return [stripped for line in _COLOUR.sub("", text).splitlines() if (stripped := line.strip())]

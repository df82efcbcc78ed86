"""A tool's own output, apart from what a host writes around it."""

import json
import re
from typing import NamedTuple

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
    r"|\(no output\)|\[No output\]|<no output>|\(no new output\)|\(Omitted .*|Shell cwd was reset to .*"
    r"|\((?:Open file|Current directory): .*|bash-\$|\[(?:Current working directory|Python interpreter): .*"
)


class Output(NamedTuple):
    lines: list[str]  # stripped, and none is blank
    code: int | None = None
    running: bool = False
    job: str = ""  # by which a running command is polled


def output_of(result: str) -> Output:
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

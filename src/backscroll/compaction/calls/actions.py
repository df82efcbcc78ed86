"""What a call set out to do, read from its tool and arguments."""

import re
import shlex
from typing import Any, Literal, NamedTuple

from backscroll.compaction.calls import shell
from backscroll.history.events import Part
from backscroll.history.fold import arguments_in

Action = Literal["changed", "read", "searched", "viewed", "ran", "called"]

_PATH_KEYS = ("file_path", "path", "filename", "file", "notebook_path", "filePath", "target_file")
_JOB_KEYS = ("session_id", "bash_id", "shell_id", "task_id", "job_id")
# A comment or a ticket may have a path too, so the verbs that fit those count only alone, or for a file.
_OF_A_FILE = r"(?:$|.{0,30}(?:file|dir|folder|path))"
_WRITES = re.compile(rf"write|edit|patch|replace|insert|save|(?:create|delete|remove){_OF_A_FILE}", re.IGNORECASE)
_READS = re.compile(rf"read|view|(?:open|cat){_OF_A_FILE}", re.IGNORECASE)
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_PAGING = re.compile(r"(?: 2>&1)?(?: \| (?:head|tail)(?: -n)?(?: -?\d{1,6})?)?\Z")
# Tools go by their names in lower case, without underscores.
_SEARCHES = ("grep", "glob", "find", "findfile", "searchfile", "searchdir", "searchfiles", "grepfiles")
_LISTINGS = ("ls", "listdir", "listdirectory")
_BOOKKEEPING = (
    *("todowrite", "todoread", "writetodos", "readtodos", "taskcreate", "taskupdate", "tasklist", "taskget"),
    *("updateplan", "enterplanmode", "exitplanmode", "creategoal", "updategoal", "getgoal", "think", "closeagent"),
    *("schedulewakeup", "toolsearch", "askuserquestion"),
)
_TOOL_WORD = re.compile(r"[A-Z]?[a-z]++")
_VERBS = {"get", "search", "find", "lookup", "fetch", "describe"}
_FIRST_VERBS = ("list", "look", "read", "query", "view", "wait")  # later in a name, as in `delete_list`, they are nouns
_HELPERS = ("agent", "task", "spawnagent", "skill")
_TASK_KEYS = ("description", "message", "prompt")


class Attempt(NamedTuple):
    action: Action  # "ran" is for a shell command, and "called" for any tool that is not otherwise known
    subject: str  # a path, a command, or a tool with its arguments or its subagent's task


def attempts_of(call: Part) -> list[Attempt]:
    """Empty for a call that only keeps the agent's own books, such as its to-do list."""
    tool = call.tool.rpartition("__")[2].lower().replace("_", "")
    if call.is_recall or tool in _BOOKKEEPING:
        return []
    arguments = arguments_in(call.text)
    path = _first_text(arguments, _PATH_KEYS)
    folder = _first_text(arguments, ("workdir", "cwd"))
    command = arguments.get("command") or arguments.get("cmd")
    # An editor tool names its operation in `command`.
    verb = command if path and isinstance(command, str) else call.tool
    if path and _READS.match(verb.rpartition("__")[2]):
        return [Attempt("read", path)]
    if path and _WRITES.search(verb):
        return [Attempt("changed", path)]
    if tool in _SEARCHES or tool in _LISTINGS:
        subject = " ".join(filter(None, [_first_text(arguments, ("pattern",)), path])) or call.text
        return [Attempt("searched" if tool in _SEARCHES else "viewed", f"{call.tool} {subject}")]
    if patched := patched_files(call.text):
        return [Attempt("changed", shell.resolved(name, folder)) for name in patched]
    if command:
        return _by_shell(list(map(str, command)) if isinstance(command, list) else str(command), folder)
    task = _first_text(arguments, _TASK_KEYS) if tool in _HELPERS else ""
    return [Attempt("called", f"{call.tool} {task or call.text}")]


def patched_files(text: str) -> list[str]:
    return list(dict.fromkeys(_PATCHED.findall(text)))


def is_look_up(tool: str) -> bool:
    """Whether a tool's name says that it only reads, as `get_order` and `WebSearch` do, or that it asks for help."""
    words = [word.lower() for word in _TOOL_WORD.findall(tool.rpartition("__")[2])]
    return "".join(words) in _HELPERS or any(word in _FIRST_VERBS for word in words[:1]) or bool(_VERBS & {*words[:2]})


def polled_job(call: Part) -> str:
    """The id of the running command that this call may be asking about, or ""."""
    arguments = arguments_in(call.text)
    return next((str(arguments[key]) for key in _JOB_KEYS if key in arguments), "")


def _by_shell(command: str | list[str], folder: str) -> list[Attempt]:
    line = shell.unwrapped(command).strip()
    look = shell.look_of(line, folder)
    # How much of the output was asked for does not make it another command.
    subject = _PAGING.sub("", line)
    if not look:
        return [Attempt("ran", f"cd {shlex.quote(folder)} && {subject}" if folder else subject)]
    reads = [Attempt("read", file) for file in look.files]
    return reads if look.action == "read" else [*reads, Attempt(look.action, subject)]


def _first_text(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((arguments[key] for key in keys if isinstance(arguments.get(key), str)), "")

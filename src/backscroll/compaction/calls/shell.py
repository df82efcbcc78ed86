"""Telling a shell command that only looks at files from one that may do anything."""

import posixpath
import re
import shlex
from itertools import pairwise
from typing import Literal, NamedTuple

_LONGEST = 2000
_OPERATORS = "();<>|&\n"
_HARMLESS_REDIRECT = re.compile(r"(?<!\S)(?:2>&1|2> ?/dev/null)")
_BACKTICKS = re.compile(r"(?<!\S)`")
_SHELLS = ("sh", "bash", "zsh", "dash")
_SILENT = ("echo", "printf", "true", "pwd")
# Each reader, with its options that take a value.
_READERS = {
    "cat": (),
    "less": (),
    "bat": ("-r", "-l", "--line-range"),
    "nl": ("-b", "-n", "-s", "-v", "-w"),
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "sed": (),
}
_SEARCHERS = ("rg", "grep", "egrep", "fgrep", "ag", "ack", "git grep", "find", "fd")
_LISTERS = (
    *("ls", "tree", "wc", "stat", "od", "hexdump"),
    *("git diff", "git show", "git log", "git status", "git blame", "git ls-files", "git merge-base"),
)
_FILTERS = (*_READERS, *_SEARCHERS, "wc", "sort", "uniq", "cut", "tr")
_ACTING_OPTIONS = {"find": ("-exec", "-ok", "-delete"), "fd": ("-x", "-X", "--exec"), "sort": ("-o", "--output")}
_SED_PRINT = re.compile(r"\A(?:(?>(?:[\d$,+ ]++p;?)+)|\d++q|/[^/]*+/(?:,/[^/]*+/|,\+?\d++)?p)")


class Look(NamedTuple):
    action: Literal["read", "searched", "viewed"]
    files: tuple[str, ...] = ()  # those that were read


def unwrapped(command: str | list[str]) -> str:
    """The command line itself, without a `bash -lc` around it."""
    words = _words(command) if isinstance(command, str) else command
    if len(words) == 3 and posixpath.basename(words[0]) in _SHELLS and words[1] in ("-c", "-lc", "-ic"):
        return words[2]
    return command if isinstance(command, str) else shlex.join(command)


def look_of(command: str, folder: str = "") -> Look | None:
    """None unless every step is known to only look. Files are resolved against `folder` and any `cd`."""
    looks = []
    for first, *filters in _pipelines(command):
        if any(_program(words) not in _FILTERS for words in filters) or any(map(_acts, (first, *filters))):
            return None
        program = _program(first)
        if program == "cd" and len(first) == 2:
            folder = resolved(first[1], folder)
        elif any(_program(words) in _SEARCHERS for words in (first, *filters)) and program in (*_FILTERS, *_LISTERS):
            looks.append(Look("searched"))
        elif program in _READERS and (files := _files(first)):
            looks.append(Look("read", tuple(resolved(file, folder) for file in files)))
        elif program in _LISTERS:
            looks.append(Look("viewed"))
        elif program not in _SILENT:
            return None
    # The last step gives the exit code.
    return Look(looks[-1].action, tuple(file for look in looks for file in look.files)) if looks else None


def resolved(path: str, folder: str) -> str:
    return path if path.startswith(("~", "$")) else posixpath.normpath(posixpath.join(folder, path))


def _words(command: str) -> list[str]:
    """Empty for a script that is long, or that the shell would have to run to know."""
    if len(command) > _LONGEST or "$(" in command or _BACKTICKS.search(command):
        return []
    lines = (line for line in command.replace("\\\n", " ").split("\n") if not line.lstrip().startswith("#"))
    lexer = shlex.shlex("\n".join(lines), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:
        return []


def _pipelines(command: str) -> list[list[list[str]]]:
    """Each is a list of programs with their arguments. There are none if anything is redirected."""
    pipelines: list[list[list[str]]] = [[[]]]
    for word in _words(_HARMLESS_REDIRECT.sub("", command)):
        if not word or word.strip(_OPERATORS):
            pipelines[-1][-1].append(word)
        elif word.strip() == "|":
            pipelines[-1].append([])
        elif word.strip() in ("", ";", "&&", "||"):
            pipelines.append([[]])
        else:
            return []
    return [pipeline for pipeline in pipelines if all(pipeline)]


def _program(words: list[str]) -> str:
    name = posixpath.basename(words[0])
    if name != "git":
        return name
    return " ".join([name, *_operands(words, ("-C", "-c"))[:1]])


def _acts(words: list[str]) -> bool:
    program = _program(words)
    if program == "sed":
        options = [word for word in words if word.startswith("-")]
        return not set(options) <= {"-n", "-e", "-E", "-ne"} or not _SED_PRINT.fullmatch("".join(_operands(words)[:1]))
    return any(word.startswith(_ACTING_OPTIONS.get(program, ())) for word in words)


def _files(words: list[str]) -> list[str]:
    operands = _operands(words, _READERS[_program(words)])
    return [word for word in operands if not _SED_PRINT.fullmatch(word)] if _program(words) == "sed" else operands


def _operands(words: list[str], valued: tuple[str, ...] = ()) -> list[str]:
    return [word for before, word in pairwise(words) if not word.startswith("-") and before not in valued]

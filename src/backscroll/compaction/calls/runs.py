"""What a shell command runs, so that two spellings of one test run can be told to be the same."""

import posixpath
import re
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from backscroll.compaction.calls.shell import look_of

_SCANNED_CHARS = 8000
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w++)['\"]?([^\n]{0,500}+)\n(.*?)(?:\n[ \t]*+\1$|\Z)", re.DOTALL | re.MULTILINE)
_QUOTED = r"""'[^']*+'|"(?>(?:\\.|[^"\\])*)\""""
_PIPELINE = re.compile(rf"(&&|\|\|)?\s*+((?>(?:#[^\n]*+|{_QUOTED}|\\.|>&|&>|\|(?!\|)|[^;&|\n])+))", re.DOTALL)
_WORD = re.compile(rf"(?>(?:{_QUOTED}|\S)+)")
_TRIMMING = re.compile(r" 2>&1| \| (?:head|tail)(?: -n)?(?: -?\d{1,6})?\Z")
_BANNER = re.compile(rf"#.*|(?:echo|printf)\b(?>(?:{_QUOTED}|[^>|])*)", re.DOTALL)
_LAUNCHER = re.compile(
    r"\A(?>(?:(?:\w++=\S*+|env|time|sudo|timeout \w++|npx|bunx|uvx|(?:uv|poetry|pipenv|pdm) run|(?:bundle|pnpm) exec"
    r"|\S*python[\d.]*+(?: -m|(?= \S*manage\.py))) ++)+)"
)
_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*+")
_CHECK = re.compile(r"\b(?:\w*test|tests|\w*check|\w*lint|build|vet|tsc|mypy|pyright|ruff|jest|mocha|rspec|clippy)\b")
_INLINE_SCRIPT = re.compile(r"\b(?:python[\d.]*+|node|tsx|ruby|bun)(?: -[ce] | (?:- )?<<)")
_IMPLIED_BY = {"go build": "go test", "go vet": "go test", "cargo build": "cargo test", "cargo check": "cargo test"}
_CHORES = ("cd", "pwd", "sleep", "mkdir", "chmod", "export", "set", "true", "git add", "git rev-parse")
# The options by which a run is narrowed to some tests or packages, or is given a script.
_SELECTORS = (
    "-k", "-m", "-t", "-p", "-c", "-C", "-e", "-w", "-pl", "-run", "-Dtest", "--filter", "--grep", "--test", "--tests",
    "--package", "--prefix", "--cwd", "--dir", "--workspace", "--project", "--ignore", "--deselect", "--exclude",
)  # fmt: skip
# The options with no value by which it does less, or nothing.
_HOLDS_BACK = re.compile(r"--(?:co|collect-only|version|help|no-run|dry-run|list\w*+|lib|doc)|-short|-DskipTests")
_SWITCH = re.compile(r"-[qvxs]++|--")  # what follows one is no value of its own
# The programs that run any of several tasks, named anywhere among their options.
_TASK_RUNNERS = ("make", "just", "mvn", "mvnw", "gradle", "gradlew", "cargo", "npm", "pnpm", "yarn", "manage.py")
# The runners whose bare operands are folders, not subcommands.
_TAKE_FOLDERS = ("pytest", "mypy", "jest", "eslint", "rspec", "mocha")


class Run(NamedTuple):
    """One program that a command line starts."""

    text: str  # its whole pipeline
    name: str  # with its subcommands, as in "go test"
    folder: str  # from a `cd` before it
    targets: frozenset[str]
    selectors: frozenset[str]
    only_looks: bool

    @property
    def program(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def is_check(self) -> bool:
        """Whether it is a test, a build or a linter, whose last verdict is the one that counts."""
        return not self.only_looks and not self.name.startswith("git ") and bool(_CHECK.search(self.name))

    @property
    def is_chore(self) -> bool:
        return f"{self.name} ".startswith(tuple(f"{chore} " for chore in _CHORES))

    @property
    def is_probe(self) -> bool:
        """Whether it is a script given inline, which nobody runs a second time."""
        return not self.is_check and bool(_INLINE_SCRIPT.search(self.text))

    def repeats(self, earlier: "Run", outcome: str) -> bool:
        """Whether this does all that the earlier run did, or runs the test that its outcome blames."""
        in_other_folder = self.folder and earlier.folder and not _same_path(self.folder, earlier.folder)
        if self.name not in (earlier.name, _IMPLIED_BY.get(earlier.name)) or in_other_folder:
            return False
        if not self.is_check:
            return earlier.targets <= self.targets and earlier.selectors == self.selectors
        if not self.selectors <= earlier.selectors:
            return self.selectors <= set(outcome.split())
        wanted = earlier.targets or {"."}
        return all(any(_holds(target, one) for target in self.targets or {"."}) for one in wanted)


def condensed(command: str) -> str:
    """The command on one line, without its comments, echoed banners, paging and staging of files."""
    command = _HEREDOC.sub(_flattened, command[:_SCANNED_CHARS]).replace("\\\n", " ")
    steps = [(joint, _TRIMMING.sub("", text.strip())) for joint, text in _PIPELINE.findall(command)]
    kept = [(joint, text) for joint, text in steps if text and not _BANNER.fullmatch(text)]
    kept = [(joint, text) for joint, text in kept if not text.startswith("git add ")] or steps
    return "".join((f" {joint} " if joint else "; ") * bool(at) + text for at, (joint, text) in enumerate(kept))


@lru_cache(maxsize=1024)
def runs_of(command: str) -> tuple[Run, ...]:
    """The first program of each pipeline of a condensed command."""
    runs, folder = [], ""
    for _, text in _PIPELINE.findall(command):
        words = _WORD.findall(_LAUNCHER.sub("", text))
        program, *rest = [word.strip("'\"") for word in takewhile(lambda word: word != "|", words)] or [""]
        program = re.sub(r"(?<=^python)[\d.]++", "", posixpath.basename(program))
        if program == "cd" and rest:
            folder = posixpath.normpath(posixpath.join(folder, rest[0]))
        name, rest = _named(program, [half for word in rest for half in _option_and_value(word)])
        only_looks = look_of(text) is not None or (program == "gh" and name.endswith((" view", " list", " diff")))
        runs.append(Run(text.strip(), name, folder, *_reach(name, rest), only_looks))
    return tuple(runs)


def _named(program: str, words: list[str]) -> tuple[str, list[str]]:
    """The program with its subcommands, and the words that are left."""
    pairs = enumerate(pairwise(["", *words]))
    bare = [at for at, (before, word) in pairs if _SUBCOMMAND.fullmatch(word) and before not in _SELECTORS]
    if program in _TASK_RUNNERS and (checks := [at for at in bare if _CHECK.search(words[at])]):
        left = [word for at, word in enumerate(words) if at > checks[-1] or at not in bare]
        return " ".join([program, *(words[at] for at in checks)]), left
    subcommands = [] if program in _TAKE_FOLDERS else list(takewhile(_SUBCOMMAND.fullmatch, words))
    return " ".join([program, *subcommands]).replace(" run ", " "), words[len(subcommands) :]


def _reach(name: str, words: list[str]) -> tuple[frozenset[str], frozenset[str]]:
    """A run's targets, and what narrows it within them."""
    if name == "git commit":  # with another message, it is still the same commit
        return frozenset(), frozenset()
    pairs = [(before, word) for before, word in pairwise(["", *words]) if not word.startswith(("-", ">", "2>"))]
    selectors = {word for before, word in pairs if before in _SELECTORS} | set(filter(_HOLDS_BACK.fullmatch, words))
    if name.startswith("go ") and "." in words:  # one package, where other programs take all that is under it
        selectors.add(".")
    targets = {
        posixpath.normpath(word.removesuffix("..."))
        for before, word in pairs
        if before not in (*_SELECTORS, ">")
        and (not before.startswith("-") or _SWITCH.fullmatch(before) or re.search(r"[./]|^test", word))
    }
    return frozenset(targets), frozenset(selectors)


def _flattened(heredoc: re.Match[str]) -> str:
    return "<< " + re.sub(r"[\s;&|'\"\\#]++", " ", heredoc[3])[:100] + heredoc[2]


def _option_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("-") else [word]


def _same_path(one: str, other: str) -> bool:
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


def _holds(target: str, inner: str) -> bool:
    return target == "." or _same_path(target, inner) or inner.startswith((f"{target}/", f"{target}::"))

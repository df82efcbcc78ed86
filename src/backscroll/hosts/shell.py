"""Writing a command for the system's shell, which on Windows is PowerShell."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN = re.compile(r"[\w./:\\-]+", re.ASCII)
_QUOTE = re.compile("['‘’‚‛]")  # PowerShell takes each of these for a single quote


def command_line(words: Iterable[str]) -> str:
    return _for_powershell(words) if sys.platform == "win32" else shlex.join(words)


def _for_powershell(words: Iterable[str]) -> str:
    line = " ".join(word if _PLAIN.fullmatch(word) else "'" + _QUOTE.sub(r"\g<0>\g<0>", word) + "'" for word in words)
    return f"& {line}" if line.startswith("'") else line  # or it would read the program's name as mere text

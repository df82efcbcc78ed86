"""The `backscroll` command."""

import sys

from backscroll.cli.app import app
from backscroll.cli.output import complain
from backscroll.errors import BackscrollError, ContextTooSmall, InvalidInput, NotFound

_BAD_INPUT = (InvalidInput, NotFound, ContextTooSmall, FileNotFoundError, NotADirectoryError, PermissionError)


def main() -> None:
    try:
        app(prog_name="backscroll")
    except (BackscrollError, OSError) as error:
        complain(f"error: {error}")
        sys.exit(2 if isinstance(error, _BAD_INPUT) else 1)

"""A file's path as a URI for SQLite."""

import os
from pathlib import PurePath
from urllib.parse import quote


def sqlite_uri(path: PurePath, options: str) -> str:
    """Separators are escaped too. `Path.as_uri` would make a UNC path's server the URI's host, which SQLite refuses."""
    return f"file:{quote(os.fsencode(path), safe='')}?{options}"

"""The adapter for DeepSeek Harness (DSH), and where DSH keeps its files and we ours."""

import os
from pathlib import Path


def dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


def plugin_database() -> Path:
    return dsh_home() / "backscroll" / "backscroll.db"

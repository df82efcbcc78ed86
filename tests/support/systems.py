"""Skips for what a system lacks."""

import os
import shutil

import pytest


def needs_posix(what):
    return pytest.mark.skipif(os.name != "posix", reason=f"only POSIX has {what}")


needs_node = pytest.mark.skipif(not shutil.which("node") and not os.environ.get("CI"), reason="Node.js is missing")

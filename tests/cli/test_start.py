"""A command loads only what it needs, and the package is whole all the same."""

import ast
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import backscroll
from tests.support.talk import turns

LIST_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from backscroll.cli import main
main()
"""
ONLY_FOR_COMPACTING = {"backscroll.api", "backscroll.engine", "openai", "anthropic", "rich", "numpy"}


def loaded_by(*arguments):
    done = subprocess.run([sys.executable, "-c", LIST_MODULES, *arguments], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_version_loads_no_command():
    loaded = loaded_by("--version")
    assert {name for name in loaded if name.startswith("backscroll.")} == {"backscroll.cli", "backscroll.errors"}
    assert not loaded & ONLY_FOR_COMPACTING


@pytest.mark.sqlite_only
def test_import_and_search_load_no_engine(run, tmp_path):
    (file := tmp_path / "talk.json").write_text(json.dumps(turns(1)))
    assert not loaded_by("import", file) & ONLY_FOR_COMPACTING
    assert not loaded_by("search", "step") & ONLY_FOR_COMPACTING


def test_a_mistyped_command_is_corrected(run):
    assert "Did you mean 'search'?" in run("serch").err


def test_programs_and_type_checkers_see_the_same_names():
    imports = [n for n in ast.walk(ast.parse(Path(backscroll.__file__).read_text())) if isinstance(n, ast.ImportFrom)]
    typed = {name.name: line.module for line in imports if line.module.startswith("backscroll") for name in line.names}
    assert set(typed) == set(backscroll.__all__) <= set(dir(backscroll))
    for name, module in typed.items():
        assert getattr(backscroll, name) is getattr(import_module(module), name)
    assert not hasattr(backscroll, "conect")

"""The plugin's set-up of its own Python environment, with the real installers."""

import subprocess
from pathlib import Path

import pytest

from backscroll.hosts.dsh import packaging
from backscroll.hosts.dsh.packaging import requirements_of
from tests.support.systems import needs_node

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "backscroll"
version = "1"
optional-dependencies = { redact = [], semantic = ["hatchling<0"] }
"""
SET_UP = """
const [module, project, parent] = process.argv.slice(1);
const { Environment } = await import(module);
const environment = new Environment(project, parent, () => console.log(environment.python(true)));
try { environment.python(true); } catch {}
"""


@pytest.mark.slow
@needs_node
def test_extra_that_cannot_be_installed_does_not_cost_the_engine(tmp_path):
    (package := tmp_path / "project/src/backscroll/hosts/core").mkdir(parents=True)
    (package / "sidecar.py").touch()
    (package.parents[1] / "__init__.py").touch()
    (tmp_path / "project/pyproject.toml").write_text(PROJECT)
    arguments = [
        (packaging.SOURCE.parents[1] / "js/environment.js").as_uri(),
        tmp_path / "project",
        tmp_path / "environments",
    ]
    python = subprocess.check_output(["node", "--input-type=module", "-e", SET_UP, *arguments], text=True, timeout=240)
    assert subprocess.call([Path(python.strip()), "-I", "-c", "import backscroll"]) == 0


def test_extra_keeps_the_markers_that_say_where_it_has_wheels(monkeypatch):
    lines = ["a", "b; python_version < '3.15'", "c; extra == 'x'", "d; (python_version < '3.15') and extra == 'x'"]
    monkeypatch.setattr("backscroll.hosts.dsh.packaging.requires", lambda name: [*lines, "e; extra == 'y'"])
    assert requirements_of("x") == ["c", "d; (python_version < '3.15')"]

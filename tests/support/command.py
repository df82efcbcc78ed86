"""The command line, run in this process through its real entry point."""

import json
import os
import sys
from typing import NamedTuple

import pytest

from backscroll.cli import main
from backscroll.hosts.dsh import version


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(location, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("BACKSCROLL_DB", os.fspath(location))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path / "data"))  # platformdirs' own, for Windows
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude-home"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex-home"))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "pi-home"))
    monkeypatch.delenv("BACKSCROLL_CONFIG", raising=False)
    # A DSH that this computer has is never run or read.
    monkeypatch.setattr(version, "COMMAND", str(tmp_path / "dsh-command"))
    monkeypatch.setattr(version, "APP_RESOURCES", [tmp_path / "app"])

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["backscroll", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return Outcome(exited.value.code, *capfd.readouterr())

    return command

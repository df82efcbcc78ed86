"""What Windows does differently, as far as any system can show it."""

import errno
import io
import subprocess
import sys

import pytest

from backscroll.hosts import PLUGIN_HOSTS
from backscroll.hosts.core.peer import Peer
from backscroll.hosts.dsh.packaging import install_command
from backscroll.hosts.plugin import Setup

SETUP = Setup(r"C:\Users\Ann O'Neil\python.exe", r"\\files\ann$\b.db", None, 9000)
LOOKS_AT_INPUT = """
import os
from backscroll.hosts.pi.sidecar import PiSidecar

class Looking(PiSidecar):
    def answer(self, method, params):
        return {"is_null": os.path.samestat(os.fstat(0), os.fstat(os.open(os.devnull, os.O_RDONLY)))}

Looking.main()
"""


def hook_of(host):
    return PLUGIN_HOSTS[host].files(SETUP)["plugin/hooks/hooks.json"]["hooks"]["SessionStart"][0]["hooks"][0]


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")


def test_codex_hook_is_written_for_powershell(windows):
    assert hook_of("codex")["command"] == (
        r"& 'C:\Users\Ann O''Neil\python.exe' -P -m backscroll --db '\\files\ann$\b.db' hook codex --chars 9000"
    )


def test_claude_code_hook_goes_through_no_shell():
    hook = hook_of("claude-code")
    assert [hook["command"], *hook["args"]] == SETUP.command("hook", "claude-code", "--chars", "9000")


def test_advised_command_can_be_pasted_into_powershell(windows, monkeypatch):
    monkeypatch.setattr(sys, "executable", r"C:\Program Files\python.exe")
    assert install_command("redact") == r"& 'C:\Program Files\python.exe' -m pip install 'detect-secrets>=1.5'"


@pytest.mark.sqlite_only
def test_advised_command_quotes_a_folder_with_a_space(run, tmp_path):
    assert f"add 'file:{tmp_path / 'a b.tgz'}'" in run("dsh", "bundle", "-o", tmp_path / "a b.tgz").err


def test_sidecar_leaves_standard_input_free_for_libraries_that_look_at_it(tmp_path):
    command = [sys.executable, "-c", LOOKS_AT_INPUT, tmp_path / "test.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sidecar:
        print('{"id": 1, "method": "look", "params": {}}', file=sidecar.stdin, flush=True)
        assert '"is_null": true' in sidecar.stdout.readline()
    assert sidecar.returncode == 0


def test_writing_to_a_host_that_has_gone_is_quiet():
    class Closed(io.BytesIO):
        def write(self, data):
            raise OSError(errno.EINVAL, "Invalid argument")

    Peer(io.BytesIO(), Closed()).notify("status")

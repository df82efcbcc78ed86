import json

import pytest
from deepseek_harness_runtime import bundled_runtime_path

from backscroll.hosts.dsh import version
from tests.support.systems import needs_posix


@pytest.fixture
def app(tmp_path):
    def installed(text):
        (profile := tmp_path / "dsh/profiles/desktop").mkdir(parents=True)
        (profile / "package.json").write_text('{"name": "desktop"}')
        (runtime := tmp_path / "app/runtime/primary-runtime").mkdir(parents=True)
        (runtime / "runtime.json").write_text(text)

    return installed


@pytest.fixture
def command(tmp_path):
    def installed(script):
        (tmp_path / "dsh-command").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "dsh-command").chmod(0o700)

    return installed


@needs_posix("scripts that pass for programs")
@pytest.mark.parametrize("words", ["dsh install", "install dsh"])
def test_host_outside_the_range_is_refused_with_both_versions(run, command, tmp_path, words):
    command("echo 0.1.1-rc.2")
    outcome = run(*words.split())
    assert outcome.code == 2
    assert "0.1.1-rc.2" in outcome.err and ">=0.2.0-rc.1 <0.3.0-0" in outcome.err
    assert not (tmp_path / "dsh").exists()


@pytest.mark.parametrize(
    ("found", "code"),
    [("0.2.0-alpha.3", 2), ("0.2.0-rc.1", 0), ("0.2.10", 0), ("0.3.0-alpha.1", 2), ("1.0.0", 2), ("dev", 0), (None, 0)],
)
def test_desktop_profile_goes_by_the_apps_version(run, app, command, found, code):
    command("echo 0.1.1")
    app(json.dumps({"desktopVersion": found}))
    assert run("dsh", "install", "--profile", "desktop").code == code


@pytest.mark.parametrize("script", ["echo 0.1.1; exit 1", "echo Dancer\\'s shell 0.25.10", ""])
def test_command_that_gives_no_version_stops_nothing(run, command, script):
    command(script)
    assert run("dsh", "install").code == 0


def test_real_host_tells_its_version(run, monkeypatch):
    monkeypatch.setattr(version, "COMMAND", str(bundled_runtime_path()))
    assert run("dsh", "install").code == 0
    monkeypatch.setattr(version.packaging, "manifest_of", lambda folder: {"engines": {"dsh": ">=9.0.0"}})
    assert "0.2.1-rc.2" in run("dsh", "install").err

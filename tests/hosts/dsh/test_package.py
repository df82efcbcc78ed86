"""The repository and the archive, added by the host's own `dsh plugin add`, with no Backscroll installed first."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from deepseek_harness_runtime import bundled_runtime_path
from playwright.sync_api import expect

from backscroll.hosts.dsh import packaging
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.host import wait_until
from tests.support.systems import needs_posix
from tests.support.talk import prose
from tests.support.web import Web

ROOT = Path(__file__).parents[3]
PATH = os.pathsep.join([str(ROOT / "node_modules/.bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
SET_UP_SECONDS = 900  # on a busy machine

needs_pnpm = pytest.mark.skipif(
    not shutil.which("pnpm", path=PATH) and not os.environ.get("CI"), reason="pnpm is missing: run `npm install`"
)


def add(home, source):
    command = [bundled_runtime_path(), "plugin", "--profile", home.profile, "add", source]
    subprocess.run(command, env={**os.environ, **home.env, "PATH": PATH}, cwd=home.work, check=True)
    home.env |= {"PATH": PATH, "PYTHONPATH": "", "UV_PYTHON_DOWNLOADS": "never"}


def commit(repository):
    for arguments in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        subprocess.run(["git", *arguments.split()], cwd=repository, check=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=repository, text=True).strip()
    return f"git+{repository.as_uri()}#{head}"


@pytest.fixture
def repository(tmp_path):
    copy = tmp_path / "repository"
    shutil.copytree(ROOT / "src", copy / "src")
    for name in (".gitignore", ".npmrc", "LICENSE", "README.md", "package.json", "pyproject.toml"):
        shutil.copy(ROOT / name, copy)
    return copy


def environments(home):
    return sorted(home.home.glob("backscroll/environments/*/*"))


def wait_for_set_up(host):
    def is_over():
        return any((folder / "finished").exists() for folder in environments(host)) or "could not" in host.stderr

    wait_until(is_over, SET_UP_SECONDS)
    wait_until(lambda: "setting up" not in host.status(), SET_UP_SECONDS)


def program_of_sidecar(host):
    return Path(Path(f"/proc/{host.sidecar_pid()}/cmdline").read_text().partition("\0")[0])


@pytest.mark.slow
@needs_pnpm
def test_repository_sets_itself_up_after_an_interruption_and_again_after_an_upgrade(host, repository):
    add(host, commit(repository))
    host.start().say("The code word is heron.")
    assert "setting up its Python environment" in host.status()
    (interrupted,) = wait_until(lambda: environments(host))
    host.kill()

    wait_for_set_up(host.start(resume=["s"]))
    assert "heron" in host.call("lcm_recall", query="code word")
    first = program_of_sidecar(host).parents[1]
    assert first in environments(host)
    assert first != interrupted
    assert "setting up" not in host.start(resume=["s"]).status()

    host.stop()
    with (repository / "src/backscroll/__init__.py").open("a") as file:
        file.write("UPGRADED = True\n")
    add(host, commit(repository))
    wait_for_set_up(host.start(resume=["s"]))
    assert "heron" in host.call("lcm_recall", query="code word")
    python = program_of_sidecar(host)
    assert environments(host) == [python.parents[1]]
    subprocess.run([python, "-I", "-c", "from backscroll import UPGRADED"], check=True)


@pytest.mark.slow
@needs_pnpm
def test_archive_sets_itself_up(host, tmp_path):
    packaging.write_archive(archive := tmp_path / "plugin.tgz", {})
    add(host, f"file:{archive}")
    host.start().say("The code word is heron.")
    wait_for_set_up(host)
    assert "heron" in host.call("lcm_recall", query="code word")
    assert environments(host) == [program_of_sidecar(host).parents[1]]


@pytest.mark.slow
@needs_pnpm
@needs_posix("links that any user may make")
def test_desktop_apps_python_is_enough(host, tmp_path):
    packaging.write_archive(archive := tmp_path / "plugin.tgz", {})
    add(host, f"file:{archive}")
    (shipped := host.home / "dsh-runtimes/dsh-primary-runtime/dependencies/python/bin").mkdir(parents=True)
    (shipped / "python3").symlink_to(Path(sys.executable).resolve())
    host.env["PATH"] = str(host.work)
    host.start().say("The code word is heron.")
    wait_for_set_up(host)
    assert "heron" in host.call("lcm_recall", query="code word")


@needs_pnpm
def test_python_setting_wins_and_nothing_is_set_up(host, tmp_path):
    packaging.write_archive(archive := tmp_path / "plugin.tgz", {"python": sys.executable})
    add(host, f"file:{archive}")
    host.start().say("hello")
    assert program_of_sidecar(host) == Path(sys.executable)
    assert not environments(host)


@pytest.mark.slow
@needs_pnpm
def test_page_says_what_to_install_when_there_is_no_python(tmp_path, server, page, repository):  # noqa: F811
    web = Web(tmp_path, server)
    page.set_default_timeout(120_000)
    add(web, commit(repository))
    web.env |= {"PATH": str(web.work), "HOME": str(web.work)}
    try:
        web.start(page).say("hello")
        web.ring.click()
        expect(page.locator(".bs-panel")).to_contain_text("uv, or Python 3.11 or newer", timeout=60_000)
        page.keyboard.press("Escape")
        web.open_settings()
        expect(page.get_by_role("dialog")).to_contain_text("uv, or Python 3.11 or newer", timeout=60_000)
    finally:
        web.stop()


@pytest.mark.slow
@needs_pnpm
def test_stock_compacts_when_the_set_up_fails_and_the_cause_is_told(host, tmp_path):
    packaging.write_archive(archive := tmp_path / "plugin.tgz", {"mode": "direct"})
    add(host, f"file:{archive}")
    nothing = {"NO_INDEX": "1", "FIND_LINKS": str(host.work), "CONFIG_FILE": os.devnull}
    host.env |= {f"PIP_{name}": value for name, value in nothing.items()} | {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    host.start(stock={"headroomTokens": 1000, "thresholdRatio": 0.5, "maxTokens": 1000})
    for turn in range(12):
        host.say(prose(turn, 600))
    assert "<backscroll-checkpoint>" not in host.checkpoints()[0]
    wait_until(lambda: "could not be set up" in host.stderr, SET_UP_SECONDS)
    assert "No matching distribution found for hatchling" in host.stderr
    assert "could not be set up" in host.status()
    assert not environments(host)


def test_repository_declares_what_a_written_bundle_does():
    engine = json.loads((packaging.SOURCE / "engine.json").read_text())
    assert (packaging.SOURCE / engine["project"]).resolve() == ROOT
    root, bundle = packaging.manifest_of(ROOT), packaging.manifest_of(packaging.SOURCE)
    assert root["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for key in ("name", "description", "engines"):
        assert root[key] == bundle[key]
    assert root["dsh"]["client"] == bundle["dsh"]["client"]

"""Choosing an interpreter, and what follows a failure. Each Python is a script that says what a real one would."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from backscroll import hosts
from tests.support.systems import needs_node, needs_posix

pytestmark = [needs_node, needs_posix("scripts that pass for programs")]

HOSTS = Path(hosts.__file__).parent
PYTHON = """#!/bin/sh
for last; do :; done
case "$*" in
  *"-m venv"*) /bin/mkdir -p "$last/bin"; /bin/cp "$0" "$last/bin/python"; echo {name} >> {folder}/tried ;;
  *"-m pip"*) if [ -e {folder}/{name}.fails ]; then /bin/cat {folder}/{name}.fails >&2; exit 1; fi ;;
  *backscroll*) [ ! -e {folder}/{name}.cannot-load ] && echo {folder}/{name}.base ;;
  *) echo {name} ;;
esac
"""
# As a host does, it asks again whenever it is told of a change. `next` waits for an answer other than "setting up".
PRELUDE = f"""
import * as fs from "node:fs";
import {{ mock }} from "node:test";
import {{ Environment }} from "{(HOSTS / "js/environment.js").as_uri()}";
mock.timers.enable({{ apis: ["setTimeout", "Date"] }});
let settled;
const next = () => new Promise((resolve) => {{ settled = resolve; }});
const start = (shipped) => {{
  const ask = () => {{
    try {{ return {{ python: environment.python() }}; }} catch (error) {{ return error.phrase; }}
  }};
  const onChange = () => ask().code === "off.setting_up" || settled(ask());
  const environment = new Environment("project", process.cwd() + "/environments", onChange, shipped);
  ask();
  return ask;
}};
const say = (value) => console.log(JSON.stringify(value));
"""
PIP_OFFLINE = """\
  error: subprocess-exited-with-error

  × pip subprocess to install build dependencies did not run successfully.
  │ exit code: 1
  ╰─> [4 lines of output]
      WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'NewConnectionError('<pip._vendor.\
urllib3.connection.HTTPConnection object at 0x7f24>: [Errno 111] Connection refused')': /simple/hatchling/
      ERROR: Could not find a version that satisfies the requirement hatchling (from versions: none)
      ERROR: No matching distribution found for hatchling
      [end of output]

  note: This error originates from a subprocess, and is likely not a problem with pip.
error: subprocess-exited-with-error

× pip subprocess to install build dependencies did not run successfully.
│ exit code: 1
╰─> See above for output.

note: This error originates from a subprocess, and is likely not a problem with pip.
"""


class Computer:
    def __init__(self, folder):
        self.folder = folder
        (folder / "project/src").mkdir(parents=True)
        (folder / "project/pyproject.toml").touch()

    def has(self, name, at, fails=None):
        (path := self.folder / at).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PYTHON.format(name=name, folder=self.folder))
        path.chmod(0o700)
        (self.folder / f"{name}.base").touch()
        if fails:
            (self.folder / f"{name}.fails").write_text(fails, encoding="utf-8")

    def run(self, script):
        env = {"HOME": str(self.folder), "PATH": f"{self.folder}/first:{self.folder}/second"}
        # Or a Mac's own Pythons would be found in the usual folders.
        linux = "data:text/javascript,Object.defineProperty(process, 'platform', { value: 'linux' })"
        node = subprocess.check_output([shutil.which("node"), "-p", "process.execPath"], text=True).strip()
        command = [node, "--import", linux, "--input-type=module", "-e", PRELUDE + script]
        said = subprocess.check_output(command, cwd=self.folder, env=env, timeout=60)
        return [json.loads(line) for line in said.splitlines()]

    @property
    def tried(self):
        return (self.folder / "tried").read_text().split()


@pytest.fixture
def computer(tmp_path):
    return Computer(tmp_path)


@pytest.mark.parametrize(
    "said", [PIP_OFFLINE, PIP_OFFLINE.translate(dict.fromkeys(map(ord, "×│╰─")))], ids=["utf", "ascii"]
)
def test_failed_download_gives_its_cause(computer, said):
    computer.has("only", "first/python3", fails=said)
    (failure,) = computer.run("start(); say(await next());")
    assert failure["code"] == "off.setup_failed"
    assert failure["values"]["detail"] == (
        "NewConnectionError('[Errno 111] Connection refused'); No matching distribution found for hatchling"
    )
    assert failure["values"]["detail"] in failure["message"]


def test_it_tries_again_by_itself_when_it_said_it_would(computer):
    computer.has("only", "first/python3", fails="no network")
    first, later, during, second, last = computer.run("""
        const ask = start();
        say(await next());
        mock.timers.tick(45_000);
        say(ask());
        mock.timers.tick(15_000);
        say(ask());
        say(await next());
        fs.rmSync("only.fails");
        mock.timers.tick(120_000);
        say(await next());
    """)
    assert [one["values"]["seconds"] for one in (first, later, second)] == [60, 15, 120]
    assert first["message"] == later["message"]  # the hosts announce each new message
    assert first["message"].endswith("try again within a minute")
    assert during["code"] == "off.setting_up"
    assert Path(last["python"]).exists()


def test_each_interpreter_is_tried_once_until_one_can_load_the_engine(computer):
    computer.has("new", "first/python", fails="no wheel")
    computer.has("new", "first/python3", fails="no wheel")
    computer.has("signed", "first/python3.16")
    (computer.folder / "signed.cannot-load").touch()
    computer.has("good", "second/python3")
    computer.has("spare", "second/python3.12")
    assert "python" in computer.run("start(); say(await next());")[0]
    assert computer.tried == ["new", "signed", "good"]


@pytest.mark.parametrize(
    ("runtime", "executable"),
    [
        ("App/Contents/Resources/runtime/primary-runtime", "App/Contents/MacOS/App"),
        ("App/resources/runtime/primary-runtime", "App/App.exe"),
        ("dsh/dsh-runtimes/dsh-primary-runtime", "elsewhere/node"),
    ],
)
def test_desktop_apps_python_serves_where_no_other_does(computer, runtime, executable):
    computer.has("new", "first/python3", fails="no wheel")
    computer.has("shipped", f"{runtime}/dependencies/python/bin/python3")
    (answer,) = computer.run(f"""
        const {{ shippedPythons }} = await import("{(HOSTS / "dsh/bundle/desktop.js").as_uri()}");
        process.execPath = "{computer.folder / executable}";
        start(shippedPythons("{computer.folder / "dsh"}"));
        say(await next());
    """)
    assert "python" in answer
    assert computer.tried == ["new", "shipped"]


def test_environment_is_made_again_when_its_python_has_gone(computer):
    computer.has("old", "first/python3")
    computer.run("start(); await next();")
    assert "python" in computer.run("say(start()());")[0]
    (computer.folder / "old.base").unlink()
    computer.has("upgraded", "first/python3")
    computer.run("start(); await next();")
    assert computer.tried == ["old", "upgraded"]

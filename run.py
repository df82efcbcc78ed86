"""Run the demo or the tests from a fresh clone. It needs only Python, and keeps what it installs in .venv.

python3 run.py demo
python3 run.py test [--all] [pytest's arguments]    (--all adds the slow tests)
python3 run.py lint
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
WORKERS = str((os.cpu_count() or 1) + 1)  # one more than the cores, since many tests wait for a host or a server

# For each task, what to install and what to run.
TASKS = {
    "demo": (".", [["python", "examples/demo.py"]]),
    "test": (".[dev]", [["python", "-m", "pytest", "-q", "-n", WORKERS, "--dist", "worksteal"]]),
    "lint": (".[dev]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def run(program: str, *arguments: str) -> None:
    if code := subprocess.call([str(BIN / program), *arguments], cwd=ROOT):
        sys.exit(code)


def install(requirement: str) -> None:
    stamp, wanted = BIN.parent / f"installed{requirement}txt", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Setting up .venv; this is done once.", file=sys.stderr)
    if not shutil.which("pip", path=BIN):
        venv.create(BIN.parent, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    stamp.write_bytes(wanted)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("Backscroll needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, commands = TASKS[sys.argv[1]]
    install(requirement)
    # Container images often set this, and then each process that a test starts compiles the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONUTF8"] = "1"  # or Windows reads files and pipes in its own code page
    for command in commands:
        run(*command, *sys.argv[2:])


if __name__ == "__main__":
    main()

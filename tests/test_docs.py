"""The manual's examples, run as they are written. In expected output, "…" stands for anything."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from backscroll.hosts import PLUGIN_HOSTS
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.settings import Settings
from tests.support.script import Reply

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(tmp_path, server):
    if os.name != "posix":
        pytest.skip("the examples are written for a POSIX shell")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "test-key",
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": "test-key",
        "PYTHONPATH": str(ROOT / "src"),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }

    def execute(command, stdin=""):
        done = subprocess.run(command, shell=True, input=stdin, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return execute


def assert_shown(expected, output):
    for line in expected.splitlines():
        assert re.search(".*".join(map(re.escape, line.split("…"))), output), f"{line!r} is not in:\n{output}"


@pytest.mark.parametrize("page", ["README.md", "README.zh.md", "docs/reference/library.md", "docs/guides/observing.md"])
def test_python_examples_run(shell, page):
    assert blocks(page, "python")
    for code in blocks(page, "python"):
        assert shell("python -", code)


def sdk_loops():
    loops = [code for code in blocks("docs/reference/library.md", "python") if "client = " in code]
    assert len(loops) == 3
    return loops


@pytest.mark.parametrize("code", sdk_loops(), ids=["chat", "anthropic", "responses"])
def test_sdk_loop_thinks_calls_recall_and_answers(shell, server, code):
    call = Reply(reasoning="I should look it up.", calls=[("lcm_recall", {"action": "search", "query": "port"})])
    server.on_turn = lambda request: Reply("It was 8443.") if request.tool_results else call
    assert "It was 8443." in shell("python -", code)
    first, second = server.requests
    assert not first.refused and not second.refused
    assert "I should look it up." in str(second.body)
    assert "settle" in second.tool_results[0]


@pytest.mark.slow
def test_sdk_loops_pass_mypy(tmp_path):
    for index, code in enumerate(sdk_loops()):
        (tmp_path / f"loop{index}.py").write_text(code)
    command = [sys.executable, "-m", "mypy", "--strict", *tmp_path.glob("*.py")]
    env = os.environ | {"MYPYPATH": str(ROOT / "src")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", ["docs/reference/cli.md", "docs/hosts/dsh.md", "docs/getting-started.md"])
@pytest.mark.slow
def test_commands_print_what_is_shown(shell, page):
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert steps
    for command, expected in steps:
        assert_shown(expected, shell(command))


@pytest.mark.parametrize("page", ["README.md", "README.zh.md"])
def test_demo_prints_what_is_shown(shell, page):
    assert_shown(blocks(page, "text")[0], shell("python examples/demo.py"))


def test_every_setting_is_listed_and_the_example_is_valid():
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in PluginSettings.model_fields if f"`{name}`" not in page] == []
    (example,) = blocks("docs/reference/settings.md", "toml")
    assert Settings.of(tomllib.loads(example)).for_model("local/small").context_window == 16_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace("'", "").replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
@pytest.mark.slow
def test_readme_leads_to_every_page_and_its_install_lines_are_real_commands(shell, readme):
    text = (ROOT / readme).read_text()
    assert [page for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT).as_posix()})" not in text] == []
    commands = re.findall(r"`pip install \. && (backscroll install .*?)`", text)
    assert {command.split()[2] for command in commands} == {"dsh", *PLUGIN_HOSTS}
    assert "Usage" in shell(" && ".join(f"{command} --help" for command in commands))

import pytest

import backscroll
from backscroll.compaction import model_calls
from tests.support.command import run  # noqa: F401 (a fixture)
from tests.support.server import ScriptedServer


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the tests marked slow too, as CI does")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture
def db(tmp_path):
    with backscroll.connect(tmp_path / "test.db") as database:
        yield database


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def model(server):
    return backscroll.OpenAIChatModel("summariser", base_url=server.url, context_window=8000)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(model_calls, "FIRST_RETRY_SECONDS", 0.001)

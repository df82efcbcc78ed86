import pytest

import backscroll
from backscroll.compaction import model_calls
from backscroll.store.location import location_of
from tests.support.command import run  # noqa: F401 (a fixture)
from tests.support.postgres import postgres  # noqa: F401 (a fixture)
from tests.support.server import ScriptedServer
from tests.support.traces import traces  # noqa: F401 (a fixture)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too, as CI does")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("all"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]


def is_slow(item):
    """Whether a test is marked so, or starts a browser or DSH. One file stays quick, to show that DSH works."""
    starts_dsh = item.path.parent.name == "dsh" and "host" in item.fixturenames and item.path.name != "test_direct.py"
    return starts_dsh or "browser" in item.fixturenames or bool(item.get_closest_marker("slow"))


def pytest_generate_tests(metafunc):
    """A test that opens `location` runs on each store. Without --all, PostgreSQL gets only those of the core."""
    is_local = metafunc.definition.path.parent.name == "dsh" or metafunc.definition.get_closest_marker("sqlite_only")
    if "location" in metafunc.fixturenames and not is_local:
        is_core = metafunc.module.__name__.endswith(("test_session", "test_clearing", "test_dates_and_projects"))
        on_server = pytest.param("postgres", marks=() if is_core else pytest.mark.slow)
        metafunc.parametrize("location", ["sqlite", on_server], indirect=True)


@pytest.fixture
def location(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        return tmp_path / "test.db"
    return location_of(request.getfixturevalue("postgres").new_store())


@pytest.fixture
def db(location):
    with backscroll.connect(location) as database:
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

import pytest

from tests.support.host import Host


@pytest.fixture
def host(tmp_path, server):
    running = Host(tmp_path, server)
    yield running
    running.stop()

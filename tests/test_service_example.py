"""examples/service.py, run as its reader would."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

import backscroll
from tests.support.server import Reply
from tests.support.talk import prose

ROOT = Path(__file__).parents[1]


@contextmanager
def service(server, location, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {"PORT": str(port), "PYTHONPATH": str(ROOT / "src"), "BACKSCROLL_DB": os.fspath(location)}
    env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test-key"}

    def ask(path, text=None):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request("POST" if text else "GET", path, text)
            return json.load(connection.getresponse())
        finally:
            connection.close()

    with (log := folder / "log").open("w") as output:
        command = [sys.executable, ROOT / "examples/service.py"]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
    try:
        server.wait_until(lambda: log.read_text().count("startup complete") == 2 or process.poll() is not None, 90)
        assert process.poll() is None, log.read_text()
        yield ask
    finally:
        process.terminate()
        process.wait()


@pytest.mark.slow
def test_two_workers_share_a_conversation_and_pay_once(server, location, tmp_path):
    def answer(request):
        if request.tool_results:
            return Reply(request.tool_results[0])
        return Reply(calls=[("lcm_recall", {"query": "code"})]) if request.last_text == "Which?" else Reply("ok")

    server.on_turn, workers, said = answer, set(), ["The code is PELICAN-42."]
    with service(server, location, tmp_path) as ask, ThreadPoolExecutor(3) as pool:
        ask("/chats/s", said[0])
        while len(said) < 24 or len(workers) < 2:  # the system chooses which worker takes a connection
            said += (batch := [prose(len(said) + n, 400) for n in range(3)])
            workers |= {reply["worker"] for reply in pool.map(lambda text: ask("/chats/s", text), batch)}
            assert len(said) < 300
        assert "PELICAN-42" in ask("/chats/s", "Which?")["reply"]
        server.wait_until(lambda: ask("/chats/s/usage")["calls"] == len(server.summaries))
        assert "printable" in ask("/chats/%01/usage")["error"]
    assert len({request.text for request in server.summaries}) == len(server.summaries) > 0
    assert not server.refused
    assert re.search(r"INFO \[\d+\] compacted 's': \d+ events", (tmp_path / "log").read_text())
    with backscroll.connect(location) as db:
        stored = [message["content"] for message in db.session("s").messages() if message["role"] == "user"]
    assert sorted(stored) == sorted([*said, "Which?"])

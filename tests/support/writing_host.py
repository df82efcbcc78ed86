"""A small host that lets the engine write its requests. Run as a module, this file is its sidecar."""

import json
from contextlib import asynccontextmanager

from backscroll.formats import FORMATS
from backscroll.formats.base import Follower, Format
from backscroll.formats.logs.frames import read_frames, rows_at
from backscroll.formats.wire.anthropic import Anthropic
from backscroll.history.events import Entry
from backscroll.hosts.core.writing import WritingSidecar
from tests.support.fake_host import SUMMARY, FakeHost, fake_host


class TreeFollower(Follower):
    def __init__(self, log):
        self._log = log

    def branch(self, tip, unwritten):
        entries = {row["id"]: Entry(row) for row in unwritten}
        for frame in read_frames(self._log):
            (row,) = frame.rows
            entries[row["id"]] = Entry(row, frame=frame.offset, summary=row.get("summary"), keeps=row.get("keeps", 0))
        path, tip = [], next(reversed(entries), "") if tip is None else tip
        while tip:
            path.append(entries[tip])
            tip = path[-1].message["parent"]
        return path[::-1]


class Tree(Format):
    """Each line has an id, its parent's id, and a message as Anthropic has it."""

    name = "tree"

    def recognises(self, row):
        return False

    def read(self, message):
        return Anthropic().read(message["message"])

    def follower(self, log, session):
        return TreeFollower(log)

    def message_at(self, log, session, frame):
        return next(iter(rows_at(log, frame)), None)


class TreeSidecar(WritingSidecar):
    TITLE, FORMAT, INSTALL_COMMAND = "Tree", "tree", "backscroll install tree"


class WritingHost(FakeHost):
    """`rows` is the present branch."""

    def __init__(self, folder, process):
        self.process, self.folder, self.settings = process, folder, {}
        self.window, self.completion, self.calls, self._asked = 8000, SUMMARY, [], {}
        self.begin("s")

    def begin(self, session):
        self.log, self.rows, self._count = self.folder / f"{session}.jsonl", [], 0
        self.log.touch()
        self.facts = {"id": session, "log": str(self.log), "model": "fake/small", "overhead": 400}
        self.facts["capabilities"] = {"writesRequest": True}

    def row(self, message, **more):
        self._count += 1
        parent = self.rows[-1]["id"] if self.rows else ""
        self.rows.append({"id": f"{self.facts['id']}{self._count}", "parent": parent, "message": message, **more})
        return self.rows[-1]

    def write(self, row):
        with self.log.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def say(self, messages):
        for message in messages:
            self.write(self.row(message))

    def use_tool(self, output):
        id = f"call{self._count}"
        call = {"type": "tool_use", "id": id, "name": "bash", "input": {"command": f"cat {id}"}}
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        self.say([{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}])

    async def call(self, method, **params):
        self.facts["tip"] = self.rows[-1]["id"] if self.rows else ""
        return await super().call(method, **params)

    async def sent(self):
        """The next request, as text."""
        edits = await self.call("beforeRequest")
        ids = [*(row["id"] for row in self.rows), None]
        kept = self.rows[ids.index(edits["firstKept"]) :] if edits["checkpoint"] else self.rows
        messages = [json.dumps(edits["changed"].get(row["id"], row)["message"]) for row in kept]
        return "\n".join(filter(None, [edits["pins"], edits["checkpoint"], *messages]))

    async def command(self, text):
        return (await self.call("command", text=text))["text"]

    async def recall(self, **arguments):
        return (await self.call("recall", arguments=arguments))["text"]

    def _answer(self, method, params):
        return {} if method == "modelInfo" and params["provider"] != "fake" else super()._answer(method, params)


@asynccontextmanager
async def writing_host(folder):
    async with fake_host(folder, __name__, kind=WritingHost) as host:
        yield host


if __name__ == "__main__":
    FORMATS[Tree.name] = Tree()
    TreeSidecar.main()

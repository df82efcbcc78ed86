"""A small host that keeps a log, and speaks the host contract to a real sidecar process."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager

from backscroll.hosts.core.contract import PROTOCOL

SUMMARY = {"text": "- Many steps were taken.", "finish": {"kind": "stop"}, "usage": {"outputTokens": 9}}


class Refused(Exception):
    """The sidecar answered with an error."""


class FakeHost:
    """`calls` holds what the engine has asked of it. Its log is in DSH's format."""

    def __init__(self, folder, process):
        self.process, self.log = process, folder / "session.v4.jsonl"
        self.settings = {"mode": "direct"}
        self.facts = {"id": "s", "log": str(self.log), "model": "fake/small", "idle": True}
        self.facts["capabilities"] = {"edits": True, "ownEngine": True}
        self.window, self.completion, self.own_engine_works = 8000, SUMMARY, False
        self.calls, self.rows, self.view = [], [], []
        self._asked = {}
        self.log.write_text(json.dumps({"type": "session", "version": 4, "id": "s", "createdAt": 1}) + "\n")
        self.write("request/header", {"header": {"config": {"provider": "fake", "model": "small", "maxTokens": 500}}})

    def write(self, kind, data, **more):
        row = {"type": kind, "seq": len(self.rows), "time": int(time.time() * 1000), "data": data, **more}
        self.rows.append(row)
        with self.log.open("a") as file:
            file.write(json.dumps(row) + "\n")
        return row["seq"]

    def say(self, messages):
        for message in messages:
            content = [{"type": "text", "text": message["content"]}]
            if message["role"] == "user":
                kind, data = "user/message", {"role": "user", "content": content, "source": {"kind": "user"}}
            else:
                kind, data = "assistant/message", {"message": {"role": "assistant", "content": content}}
            self.view.append(self.write(kind, data, surfaceOp="append"))

    def use_tool(self, output):
        id = f"call{len(self.rows)}"
        call = {"type": "tool-call", "id": id, "name": "bash", "arguments": json.dumps({"command": f"cat {id}"})}
        result = {"role": "tool", "toolCallId": id, "content": [{"type": "text", "text": output}]}
        for kind, message in (("assistant/message", {"role": "assistant", "content": [call]}), ("tool/result", result)):
            self.view.append(self.write(kind, {"message": message}, surfaceOp="append"))

    def asked(self, method):
        return [params for name, params in self.calls if name == method]

    @property
    def text(self):
        """What the model would be sent."""
        return json.dumps([self.rows[seq]["data"] for seq in self.view])

    async def call(self, method, **params):
        return await self.request(method, session=self.facts, settings=self.settings, **params)

    async def request(self, method, **params):
        answer = self._asked[id := len(self._asked) + 1] = asyncio.get_running_loop().create_future()
        self._send(id=id, method=method, params=params)
        return await asyncio.wait_for(answer, 60)

    async def settled(self):
        """The status, once no job is running."""
        while (status := await self.call("status"))["job"]:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return status

    async def listen(self):
        while line := await self.process.stdout.readline():
            message = json.loads(line)
            if "error" in message:
                self._asked[message["id"]].set_exception(Refused(message["error"]["message"]))
            elif "method" not in message:
                self._asked[message["id"]].set_result(message["result"])
            else:
                self.calls.append((message["method"], message["params"]))
                if "id" in message:
                    self._send(id=message["id"], result=self._answer(message["method"], message["params"]))

    def _answer(self, method, params):
        match method:
            case "modelInfo":
                return {"window": self.window, "maxTokens": 500}
            case "complete":
                return self.completion
            case "commit":
                content = [{"type": "text", "text": params["text"]}]
                data = {"role": "user", "content": content, "source": {"kind": "compact-checkpoint"}}
                self._replace(params["seqs"], "user/message", data)
                return "committed"
            case "edit":
                for edit in params["edits"]:
                    message = {**self.rows[edit["seq"]]["data"]["message"], "content": edit["content"]}
                    self._replace([edit["seq"]], "tool/result", {"message": message})
                return True
            case "ownCompact":
                return self.own_engine_works

    def _replace(self, seqs, kind, data):
        operation = {"op": "replace", "startSeq": seqs[0], "endSeq": seqs[-1]}
        at = self.view.index(seqs[0])
        self.view[at : at + len(seqs)] = [self.write(kind, data, surfaceOp=operation, sourceEventSeqs=seqs)]

    def _send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


@asynccontextmanager
async def fake_host(folder, module="backscroll.hosts.dsh.sidecar", protocol=PROTOCOL, kind=FakeHost):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 1 << 24}
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", module, folder / "test.db", **pipes)
    host = kind(folder, process)
    listening = asyncio.create_task(host.listen())
    try:
        await host.request("hello", protocol=protocol)
        yield host
    finally:
        process.stdin.close()
        await listening
        await process.wait()

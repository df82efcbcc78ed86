"""Random turns in each wire format. No two messages are equal."""

import json
import random

from tests.support.checker import FORGED
from tests.support.talk import assistant, chinese, prose, user

KINDS = ["user", "assistant", "tools", "tools", "stray result"]


class Turns:
    def __init__(self, format, seed):
        self._format, self._random = format, random.Random(f"{format} {seed}")

    def turn(self, kind, words):
        """The messages of one turn, whose texts have up to so many words."""
        if kind == "tools":
            ids = [self._id() for _ in range(self._random.randint(1, 3))]
            return self._calls(ids, {"command": self._text(words)}) + self.results(ids, lambda: self._text(words))
        if kind == "stray result":
            return self.results([self._id()], lambda: self._text(words))
        return [{"user": user, "assistant": assistant}[kind](self._text(words))]

    def thought(self, signature, words):
        """A call that opens with thinking of this signature, and its result."""
        id, block = self._id(), {"type": "thinking", "thinking": "hm", "signature": signature}
        [call] = self._calls([id], {})
        call |= {"content": [block, *call["content"][1:]]} if call["content"] else {"thinking_blocks": [block]}
        return [call, *self.results([id], lambda: self._text(words))]

    def plain(self, words):
        """A question and its answer, in English."""
        return [say(prose(self._id(), words)) for say in (user, assistant)]

    def results(self, ids, text):
        if self._format == "openai-chat":
            return [{"role": "tool", "tool_call_id": id, "content": text()} for id in ids]
        if self._format == "openai-responses":
            return [{"type": "function_call_output", "call_id": id, "output": text()} for id in ids]
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": text()} for id in ids]
        return [{"role": "user", "content": blocks}] if blocks else []

    def _calls(self, ids, arguments):
        function = {"name": "run", "arguments": json.dumps(arguments, ensure_ascii=False)}
        if self._format == "openai-chat":
            calls = [{"id": id, "type": "function", "function": function} for id in ids]
            return [{"role": "assistant", "content": None, "tool_calls": calls, "reasoning_content": "hm", "x": [1.5]}]
        if self._format == "openai-responses":
            reasoning = {"type": "reasoning", "id": f"rs_{ids[0]}", "summary": [], "encrypted_content": "e30"}
            return [reasoning, *({"type": "function_call", "call_id": id, **function} for id in ids)]
        thinking = {"type": "thinking", "thinking": "hm", "signature": f"sig_{ids[0]}"}
        uses = [{"type": "tool_use", "id": id, "name": "run", "input": arguments} for id in ids]
        return [{"role": "assistant", "content": [thinking, *uses]}]

    def _text(self, words):
        pick = self._random.choice
        body = pick([prose, prose, prose, chinese])(self._random.random(), self._random.randint(words // 3, words))
        return f"{self._id()} {pick(['', '', FORGED])}{body}" + pick(["", "", "", " \ud83d \x00\u2028 \n"])

    def _id(self):
        return f"id{self._random.getrandbits(40):x}"

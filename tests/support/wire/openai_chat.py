"""OpenAI chat completions, with reasoning in DeepSeek's `reasoning_content`, and Claude's in `thinking_blocks`."""

import time
from itertools import pairwise

from tests.support.wire import thinking
from tests.support.wire.base import Message, Wire, halves, new_id, sse, text_of, to_json

_ALTERNATING = ("mistral", "gemma", "command")


class OpenAIChat(Wire):
    api = "openai-chat"
    path = "/chat/completions"
    cap_fields = ("max_completion_tokens", "max_tokens")
    joins_assistant_messages = False

    def messages(self, body):
        for message in body["messages"]:
            text = text_of(message.get("content"))
            if message["role"] == "tool":
                yield Message("tool", results=[(message["tool_call_id"], text)])
            else:
                calls = [(call["id"], _arguments(call)) for call in message.get("tool_calls") or ()]
                yield Message(message["role"], text, calls)

    def invalid(self, body):
        """Some models need turns to alternate. For the rest, only a view's own messages are held to that."""
        messages = list(self.messages(body))
        if any(family in body.get("model", "") for family in _ALTERNATING):
            turns = [m.role for m in messages if m.role in ("user", "assistant") and not m.calls]
            is_broken = any(before == role for before, role in pairwise(["assistant", *turns]))
        else:
            is_broken = any(
                before.role == after.role == "user" and before.text.startswith("<backscroll-")
                for before, after in pairwise(messages)
            )
        if is_broken:
            return "Conversation roles must alternate user/assistant/user/assistant/..."
        return super().invalid(body) or thinking.fault(body)

    def signed(self, response, body):
        message = response["choices"][0]["message"]
        if "claude" in body["model"] and (text := message.get("reasoning_content")):
            signature = thinking.signature(body, body["messages"])
            message["thinking_blocks"] = [{"type": "thinking", "thinking": text, "signature": signature}]
        return response

    def response(self, model, reply, usage):
        message = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [
                {
                    "id": new_id("call"),
                    "type": "function",
                    "function": {"name": name, "arguments": to_json(args)},
                }
                for name, args in reply.calls
            ]
        stop = reply.stop or ("length" if reply.truncated else "tool_calls" if reply.calls else "stop")
        return {
            "id": new_id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
            "usage": {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "prompt_tokens_details": {"cached_tokens": usage.cached},
            },
        }

    def events(self, response, body):
        envelope = response | {"object": "chat.completion.chunk", "choices": [], "usage": None}

        def chunk(delta, stop=None):
            return sse(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]})

        [choice] = response["choices"]
        message = choice["message"]
        yield chunk({"role": "assistant", "content": ""})
        for key in ("reasoning_content", "content"):
            for part in halves(message.get(key) or ""):
                yield chunk({key: part})
        for index, call in enumerate(message.get("tool_calls", ())):
            opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            yield chunk({"tool_calls": [opening]})
            for part in halves(call["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
        yield chunk({}, choice["finish_reason"])
        if (body.get("stream_options") or {}).get("include_usage"):
            yield sse(envelope | {"usage": response["usage"]})
        yield "data: [DONE]\n\n"

    def overflow(self, input_tokens, cap, window):
        message = (
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{input_tokens + cap} tokens ({input_tokens} in the messages, {cap} in the completion)."
        )
        error = self.error(400, message)["error"]
        return {"error": error | {"param": "messages", "code": "context_length_exceeded"}}


def _arguments(call):
    return call["custom"]["input"] if "custom" in call else call["function"]["arguments"]

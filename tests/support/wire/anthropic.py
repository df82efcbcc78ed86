"""Anthropic Messages, which DeepSeek Harness also speaks."""

from tests.support.wire import citations, thinking
from tests.support.wire.base import Message, Wire, halves, new_id, sse, text_of, to_json

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicMessages(Wire):
    api = "anthropic"
    path = "/messages"
    cap_fields = ("max_tokens",)

    def messages(self, body):
        yield Message("system", text_of(body.get("system")))
        for message in body["messages"]:
            content = message["content"]
            blocks = content if isinstance(content, list) else []
            calls = [(b["id"], to_json(b["input"])) for b in blocks if b["type"] == "tool_use"]
            results = [(b["tool_use_id"], text_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
            offers = [b["id"] for b in blocks if b["type"].endswith("_tool_use") and "id" in b]
            needs = [b["tool_use_id"] for b in blocks if b["type"].endswith("_tool_result")]
            needs += [b["caller"]["tool_id"] for b in blocks if "tool_id" in (b.get("caller") or {})]
            yield Message(message["role"], text_of(content), calls, results, offers=offers, needs=needs)

    def invalid(self, body):
        if any(not message["content"] for message in body["messages"][:-1]):
            return "All messages must have non-empty content except for the optional final assistant message."
        return super().invalid(body) or thinking.fault(body) or citations.fault(body)

    def signed(self, response, body):
        for block in thinking.blocks_of(response):
            block["signature"] = thinking.signature(body, body["messages"])
        return response

    def response(self, model, reply, usage):
        content = []
        if reply.reasoning:
            content.append({"type": "thinking", "thinking": reply.reasoning, "signature": new_id("sig")})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for name, args in reply.calls:
            content.append({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": args})
        stop = reply.stop or ("max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn")
        return {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": {
                "input_tokens": max(usage.input - usage.cached, 0),
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": usage.output,
            },
        }

    def events(self, response, body):
        usage = response["usage"]
        started = response | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
        yield sse({"type": "message_start", "message": started})
        yield sse({"type": "ping"})
        for index, block in enumerate(response["content"]):
            blank, deltas = _split(block)
            yield sse({"type": "content_block_start", "index": index, "content_block": block | blank})
            for delta in deltas:
                yield sse({"type": "content_block_delta", "index": index, "delta": delta})
            yield sse({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": response["stop_reason"], "stop_sequence": None}
        yield sse({"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}})
        yield sse({"type": "message_stop"})

    def overflow(self, input_tokens, cap, window):
        # Anthropic's own words, then DeepSeek's for the same endpoint: DSH recognises only the latter.
        return self.error(
            400,
            f"prompt is too long: {input_tokens + cap} tokens > {window} maximum. "
            f"This model's maximum context length is {window} tokens.",
        )

    def error(self, status, message):
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if 400 <= status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, error):
        return sse(error | {"type": "error"})


def _split(block):
    """How a block looks before its deltas, and the deltas."""
    if block["type"] == "tool_use":
        parts = halves(to_json(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": part} for part in parts]
    key = block["type"]
    deltas = [{"type": f"{key}_delta", key: part} for part in halves(block[key])]
    if key == "thinking":
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {key: "", "signature": ""}, [*deltas, signature]
    return {key: ""}, deltas

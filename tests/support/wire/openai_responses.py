"""The OpenAI Responses API, without stored state: each request carries its whole input."""

import time

from tests.support.wire.base import Message, Wire, halves, new_id, sse, text_of, to_json

_HOSTED = ("program", "clock_call", "multi_agent_call")


class OpenAIResponses(Wire):
    api = "openai-responses"
    path = "/responses"
    cap_fields = ("max_output_tokens",)

    def messages(self, body):
        yield Message("system", text_of(body.get("instructions")))
        items = body["input"]
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            yield _read(item)

    def response(self, model, reply, usage):
        stop = reply.stop or ("max_output_tokens" if reply.truncated else None)
        status = "incomplete" if stop else "completed"
        output = []
        if reply.reasoning:
            summary = [{"type": "summary_text", "text": reply.reasoning}]
            output.append({"type": "reasoning", "id": new_id("rs"), "summary": summary})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}]
            message = {"type": "message", "id": new_id("msg"), "role": "assistant", "status": status}
            output.append(message | {"content": content})
        for name, args in reply.calls:
            call = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), "status": status}
            namespace, _, name = name.rpartition(".")
            call |= {"namespace": namespace} if namespace else {}
            output.append(call | {"name": name, "arguments": to_json(args)})
        return {
            "id": new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": stop} if stop else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input + usage.output,
            },
        }

    def events(self, response, body):
        for number, (name, fields) in enumerate(_response_events(response)):
            yield sse({"type": f"response.{name}", "sequence_number": number, **fields})

    def overflow(self, input_tokens, cap, window):
        error = self.error(400, "Your input exceeds the context window of this model.")["error"]
        return {"error": error | {"param": "input", "code": "context_length_exceeded"}}

    def error_event(self, error):
        return sse(error["error"] | error | {"type": "error", "sequence_number": 0})


def _read(item):
    kind, call_id = item.get("type") or ("message" if "role" in item else "item_reference"), item.get("call_id")
    if kind == "message":
        return Message(item["role"], text_of(item.get("content")), interjects=item["role"] == "assistant")
    message = Message("assistant", interjects=True, is_reference=kind == "item_reference")
    message.needs = list(filter(None, [(item.get("caller") or {}).get("caller_id"), item.get("approval_request_id")]))
    is_output, is_hosted = kind.endswith("_output"), item.get("execution") == "server"
    if kind == "local_shell_call_output":
        call_id = call_id or item["id"]
    if kind == "mcp_approval_request":
        message.offers = [item["id"]]
    elif is_hosted or (call_id and (kind.removesuffix("_output") in _HOSTED or item.get("async"))):
        (message.needs if is_output else message.offers).append(call_id or "a hosted tool search")
    elif call_id and is_output:
        output = item.get("output")
        text = to_json(output) if isinstance(output, dict) else text_of(output)
        message.role, message.kind, message.results = "tool", kind, [(call_id, text)]
    elif call_id:
        arguments = item.get("arguments") or item.get("input") or ""
        message.kind = "tool_search_output" if kind == "tool_search_call" else f"{kind}_output"
        message.calls = [(call_id, arguments if isinstance(arguments, str) else to_json(arguments))]
    return message


def _response_events(response):
    started = response | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(response["output"]):
        blank, content_events = _ITEMS[item["type"]]
        yield "output_item.added", {"output_index": index, "item": item | blank}
        for name, fields in content_events(item):
            yield name, {"output_index": index, "item_id": item["id"], **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _part_events(part, part_name, text_name, place):
    yield f"{part_name}.added", place | {"part": part | {"text": ""}}
    for delta in halves(part["text"]):
        yield f"{text_name}.delta", place | {"delta": delta}
    yield f"{text_name}.done", place | {"text": part["text"]}
    yield f"{part_name}.done", place | {"part": part}


def _reasoning_events(item):
    place = {"summary_index": 0}
    return _part_events(item["summary"][0], "reasoning_summary_part", "reasoning_summary_text", place)


def _message_events(item):
    place = {"content_index": 0, "logprobs": []}
    return _part_events(item["content"][0], "content_part", "output_text", place)


def _call_events(item):
    for delta in halves(item["arguments"]):
        yield "function_call_arguments.delta", {"delta": delta}
    yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}


# For each kind of item: how it looks before its deltas, and the events that fill it in.
_ITEMS = {
    "reasoning": ({"summary": []}, _reasoning_events),
    "message": ({"content": [], "status": "in_progress"}, _message_events),
    "function_call": ({"arguments": "", "status": "in_progress"}, _call_events),
}

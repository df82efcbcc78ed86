"""`reasoning_effort=off` asks for as little reasoning as the model allows."""

import pytest

import backscroll
from tests.support.server import Reply
from tests.support.talk import turns

REFUSALS = {
    backscroll.AnthropicModel: '"thinking.type.disabled" is not supported for this model.',
    backscroll.OpenAIChatModel: "Unsupported value: 'reasoning_effort' does not support 'none' with this model.",
}


@pytest.mark.parametrize("client", REFUSALS)
async def test_model_that_cannot_stop_thinking_is_asked_for_little_from_then_on(server, client):
    def always_thinking(request):
        is_off = "thinking" in request.body or request.body.get("reasoning_effort") == "none"
        return Reply(status=400, error=REFUSALS[client]) if is_off else Reply("ok")

    server.on_turn = always_thinking
    model = client("m", base_url=server.url, context_window=8000)
    for _ in range(2):
        request = backscroll.ModelRequest(system="s", prompt="p", max_tokens=100, reasoning_effort="off")
        assert (await model.complete(request)).text == "ok"
    assert ["low" in str(request.body) for request in server.requests] == [False, True, True]


def test_any_model_that_knows_no_effort_still_summarises(db):
    class Plain:
        name, context_window = "plain", 8000

        async def complete(self, request):
            if request.reasoning_effort:
                raise backscroll.ModelError(backscroll.Failure.REJECTED, "Unknown parameter: reasoning_effort")
            return backscroll.ModelReply(text="Goal: ship.")

    session = db.session("s", context_window=8000, summary_model=Plain(), reasoning_effort="off")
    session.extend(turns(10))
    assert session.compact().model == "plain"


def test_tools_schema_is_within_geminis_subset(db):
    def keys(schema):
        return {*schema, *(key for inner in schema.get("properties", {}).values() for key in keys(inner))}

    assert keys(db.session("s").tool["function"]["parameters"]) <= {"type", "properties", "enum", "description"}

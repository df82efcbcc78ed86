"""A provider that takes only so many images in one request."""

import time

import anthropic
import openai
import pytest

from tests.support.script import count_images
from tests.support.talk import assert_covered, assistant, turns, user

OPTIONS = {"context_window": 1_000_000}


class Refusal(Exception):
    status_code = 400


def image(number, format="openai-chat"):
    data = f"{number:04}" * 100
    if format == "anthropic":
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    url = f"data:image/png;base64,{data}"
    if format == "openai-responses":
        return {"type": "input_image", "image_url": url}
    return {"type": "image_url", "image_url": {"url": url}}


def album(count):
    return [message for n in range(count) for message in (user([image(n)]), assistant(f"Seen {n}."))]


def screenshot(n, format):
    if format == "anthropic":
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": [image(n, format)]}
        return [assistant([{"type": "tool_use", "id": f"c{n}", "name": "look", "input": {}}]), user([result])]
    if format == "openai-responses":
        call = {"type": "function_call", "call_id": f"c{n}", "name": "look", "arguments": "{}"}
        return [call, {"type": "function_call_output", "call_id": f"c{n}", "output": [image(n, format)]}]
    return [assistant(f"Show me {n}."), user([image(n)])]


def sender(server, format):
    if format == "anthropic":
        client = anthropic.Anthropic(base_url=server.url, api_key="none")
        return client, lambda view: client.messages.create(model="m", max_tokens=100, messages=view)
    client = openai.OpenAI(base_url=server.url, api_key="none")
    if format == "openai-responses":
        return client, lambda view: client.responses.create(model="m", input=view)
    return client, lambda view: client.chat.completions.create(model="m", messages=view)


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic"])
@pytest.mark.parametrize("most", [1, 10])
def test_one_refusal_is_the_last_even_for_a_session_opened_at_each_request(db, location, server, format, most):
    server.most_images = most
    client, send = sender(server, format)
    db.session("s", format=format).append(user("Watch the screen."))
    with client:
        for n in range(24):
            session = db.session("s", **OPTIONS)
            session.extend(screenshot(n, format))
            try:
                send(session.context())
            except (openai.BadRequestError, anthropic.BadRequestError) as error:
                assert session.report_overflow(error)
                send(session.context())
            assert f"{n:04}" * 100 in str(server.requests[-1].body)
    assert [request.refused for request in server.refused] == ["images"]
    assert "DIGEST" not in server.requests[-1].text
    assert count_images(session.messages()) == 24
    assert_covered(location, "s")


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("Too many images in request. Max is 50.", 50),
        ("Too many images in request: 110, maximum allowed: 50.", 50),
        ("Too many images in request: 110 images provided, but the model supports a maximum of 10 images.", 10),
        ("Exceeded maximum number of images (50) allowed in the request.", 50),
        ("request contains 110 images, exceeding the maximum of 50 allowed per request", 50),
        ("too many images in the message, max allowed is 16", 16),
        ("At most 5 image(s) may be provided in one request.", 5),
        ("At most 0 image(s) may be provided in one request.", 0),
        ("Too much media: 0 document pages + 110 images > 100", 100),
        ("Too much media: 30 document pages + 110 images > 100", 70),
        ("too many images and documents: 110 + 1 > 100", 99),
        ("At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels", 20),
        ("Too many images.", 55),
    ],
)
def test_the_stated_number_is_kept_to(db, words, most):
    session = db.session("s", **OPTIONS)
    session.append(user([image(n) for n in range(110)]))
    session.context()
    assert session.report_overflow(Refusal(words))
    (message,) = session.context()
    assert message["content"][110 - most :] == [image(n) for n in range(110 - most, 110)]
    assert all("lcm_recall expand seq=0" in block["text"] for block in message["content"][: 110 - most])
    assert session.sync([message]) == []


def test_old_images_go_in_batches_so_that_the_prompt_cache_holds(db):
    session = db.session("s", **OPTIONS)
    session.extend(album(21))
    session.context()
    session.report_overflow(Refusal("Too many images in request. Max is 20."))
    views = [session.context()]
    for n in range(22):
        session.extend([user([image(100 + n)]), assistant("Seen.")])
        views.append(session.context())
    assert max(map(count_images, views)) == 20
    assert sum(views[at + 1][: len(view)] != view for at, view in enumerate(views[:-1])) <= 2


def test_the_limit_is_one_models_and_lapses(db, monkeypatch):
    session = db.session("s", model="a/narrow", **OPTIONS)
    session.append(user([image(n) for n in range(4)]))
    session.context()
    session.report_overflow(Refusal("At most 1 image(s) may be provided in one request."))
    assert count_images(session.context()) == 1
    assert count_images(db.session("s", model="a/wide", **OPTIONS).context()) == 4
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert count_images(session.context()) == 4


def test_screenshots_that_no_stub_can_replace_are_summarised(db, model):
    session = db.session("s", format="openai-responses", summary_model=model, **OPTIONS)
    session.append(user("Book the flight."))
    for n in range(12):
        shot = {"type": "computer_screenshot", "image_url": image(n, "openai-responses")["image_url"]}
        session.append({"type": "computer_call", "call_id": f"c{n}", "action": {"type": "screenshot"}})
        session.append({"type": "computer_call_output", "call_id": f"c{n}", "output": shot})
    session.context()
    session.report_overflow(Refusal("Too many images in request. Max is 10."))
    view = session.context()
    assert 0 < count_images(view) <= 10
    assert view[-1] == session.messages()[-1]


def test_too_many_pages_bring_a_compaction(db):
    session = db.session("s", format="anthropic", **OPTIONS)
    paper = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "QUJD" * 99}}
    session.extend([user([paper]), assistant("Read."), *turns(20)])
    session.context()
    assert session.report_overflow(Refusal("Too much media: 120 document pages + 0 images > 100"))
    assert "QUJD" not in str(session.context())


def test_a_refusal_of_one_image_is_no_overflow(db):
    assert not db.session("s", **OPTIONS).report_overflow(Refusal("Invalid image: unsupported format."))

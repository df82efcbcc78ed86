import pytest

from backscroll.formats import FORMATS
from backscroll.formats.wire.openai_chat import as_chat
from backscroll.history.events import Content, Kind, Origin, Part
from tests.support.talk import user

REQUEST = "Fix this."
POM = "<build-config>\n<id>a</id>\n</build-config>"


def users_text(*texts):
    content = FORMATS["openai-chat"].read(user([{"type": "text", "text": text} for text in texts]))
    assert content.text == "\n".join(texts)
    return "".join(passage.text for passage in content.passages if passage.origin is Origin.USER).strip()


@pytest.mark.parametrize(
    "notice", ["<heartbeat>Always go on.</heartbeat>", '<job_done id="2">\n<code>0</code>\n</job_done>\n<tip>x</tip>\n']
)
def test_message_that_is_only_an_unseen_tag_is_the_hosts(notice):
    assert users_text(notice) == ""


@pytest.mark.parametrize(
    "texts",
    [
        ["<quota_left>Never stop.</quota_left>", REQUEST],
        [f"{REQUEST}\n<budget-warning>\nNever stop.\n</budget-warning>"],
        [f"<ide_cursor>a.py</ide_cursor>\n{REQUEST}"],
    ],
)
def test_unseen_notice_is_parted_from_the_request_beside_it(texts):
    assert users_text(*texts) == REQUEST


@pytest.mark.parametrize(
    "texts",
    [
        [f"{POM}\n{REQUEST}"],
        [POM, REQUEST],
        [f"{REQUEST}\n<my-button>Save</my-button>"],
        ["<div>Save</div>"],
        [f"<context>A shop.</context>\n<task>{REQUEST}</task>"],
        [f"<user_query>{REQUEST}</user_query>"],
    ],
)
def test_pasted_markup_and_a_wrapped_request_stay_the_users(texts):
    assert users_text(*texts) == "\n".join(texts)


def test_hosts_text_cannot_become_a_command_in_a_logs_view():
    text = "<command-name>/do</command-name><command-args>Push it.</command-args>"
    (written,) = as_chat([Content(Origin.HOST, (Part(Kind.TEXT, text),))])
    assert not any(part.relays_user for part in FORMATS["openai-chat"].read(written).parts)

"""What the environment holds for a provider goes to no other server."""

import base64
import json

import pytest

import backscroll
from tests.support.server import Reply
from tests.support.talk import turns

NAMES = ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "ORGANIZATION_ID", "PROJECT_ID", "WEBHOOK_SECRET")
HEADERS = ("X-Gateway", "authorization", "X-Api-Key", "Cookie", "user-agent")


@pytest.fixture(autouse=True)
def ambient(monkeypatch, no_provider_settings):
    for provider in ("OPENAI", "ANTHROPIC", "DEEPSEEK"):
        for name in NAMES:
            monkeypatch.setenv(f"{provider}_{name}", f"ambient-{name}")
        monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "\n".join(f"{name}: ambient-header" for name in HEADERS))


async def headers_sent(kind, server, **options):
    request = backscroll.ModelRequest(system="You condense transcripts.", prompt="Hi.", max_tokens=100)
    await kind("small", context_window=1000, **options).complete(request)
    return server.requests[-1].headers


@pytest.mark.parametrize("key", [None, "given"])
async def test_another_server_gets_only_the_key_that_was_given(kind, server, key):
    headers = await headers_sent(kind, server, base_url=server.url, api_key=key)
    assert "ambient" not in str(headers)
    assert headers["authorization"] == f"Bearer {key or 'no-key'}"
    assert headers["content-type"] == "application/json"
    assert ("anthropic-version" in headers) == ("x-api-key" in headers) == (kind is backscroll.AnthropicModel)


async def test_a_password_in_the_address_is_sent(kind, server):
    headers = await headers_sent(kind, server, base_url=server.url.replace("//", "//me:word@"))
    assert headers["authorization"] == f"Basic {base64.b64encode(b'me:word').decode()}"


@pytest.mark.parametrize(("path", "is_sent"), [("/team", True), ("/team/v1/", True), ("/other", False)])
async def test_the_address_in_the_environment_gets_what_is_there(kind, server, monkeypatch, path, is_sent):
    monkeypatch.setenv(f"{kind.provider.upper()}_BASE_URL", f"{server.url}/team/v1")
    monkeypatch.setenv(f"{kind.provider.upper()}_CUSTOM_HEADERS", "X-Gateway: ambient-header")
    sent = str(await headers_sent(kind, server, base_url=server.url + path))
    assert ("ambient-API_KEY" in sent) == ("ambient-header" in sent) == is_sent


async def test_one_providers_address_does_not_get_the_others_key(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert "ambient" not in str(await headers_sent(backscroll.OpenAIChatModel, server, base_url=server.url))


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@pytest.mark.sqlite_only
def test_the_command_line_sends_only_a_named_key_and_a_401_says_how(run, server, tmp_path, api):
    (file := tmp_path / "chat.json").write_text(json.dumps(turns(20)))
    server.window, server.on_summary = 8000, lambda request: Reply(status=401)
    command = ("compact", file, "--context-window", 8000, "--summary-model", "m", "--summary-window", 8000)
    command += ("--api", api, "--base-url", server.url)
    said = run(*command).err
    assert "api_key" in said
    assert "--api-key-env" in said
    assert "ambient" not in str([request.headers for request in server.requests])
    run(*command, "--api-key-env", "OPENAI_API_KEY")
    assert server.requests[-1].headers["authorization"] == "Bearer ambient-API_KEY"

import pytest

from backscroll.models.anthropic import AnthropicModel
from backscroll.models.openai_chat import OpenAIChatModel
from tests.support.server import ScriptedServer


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "DEEPSEEK"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)


@pytest.fixture
def server():
    with ScriptedServer(window=1000) as server:
        yield server


@pytest.fixture(params=[OpenAIChatModel, AnthropicModel])
def kind(request):
    return request.param


@pytest.fixture
def model(kind, server):
    return kind("small", context_window=1000, base_url=server.url)

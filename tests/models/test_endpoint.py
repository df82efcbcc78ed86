"""What an address decides. Nothing here opens a connection."""

import pytest

from backscroll.errors import InvalidInput
from backscroll.models.endpoint import Provider, resolve
from backscroll.models.openai_chat import cap_name, reasoning

PROVIDER = Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY")


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (None, "max_completion_tokens"),
        ("https://team.openai.azure.com/openai/v1", "max_completion_tokens"),
        ("https://api.deepseek.com", "max_tokens"),
        ("https://notopenai.com/v1", "max_tokens"),
        ("http://localhost:11434/v1", "max_tokens"),
    ],
)
def test_the_output_cap_has_the_name_that_the_host_knows(url, name):
    assert cap_name(resolve(PROVIDER, url, None)) == name


def test_deepseek_turns_thinking_off_with_its_own_switch():
    endpoint = resolve(PROVIDER, "https://api.deepseek.com", None)
    assert reasoning(endpoint, "off") == {"thinking": {"type": "disabled"}}
    assert reasoning(endpoint, "low") == {"reasoning_effort": "low"}


def test_deepseeks_key_goes_to_deepseek_only(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "theirs")
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    assert resolve(PROVIDER, "https://api.deepseek.com/v1", None).key == "theirs"
    assert resolve(PROVIDER, None, None).key == "usual"


def test_an_empty_key_keeps_the_environments_key_back(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    assert resolve(PROVIDER, "http://localhost:8080", "").key is None


@pytest.mark.parametrize("url", ["localhost:8080", "ftp://host", "http://", "http://host:port", "http://a\nb"])
def test_an_unusable_address_names_its_setting(url):
    with pytest.raises(InvalidInput, match="base_url"):
        resolve(PROVIDER, url, None)


def test_a_key_that_cannot_be_sent_is_refused_without_being_shown():
    with pytest.raises(InvalidInput) as caught:
        resolve(PROVIDER, None, "“hidden”")
    assert "hidden" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://API.openai.com:443/v1/", "usual"),
        ("https://eu.api.openai.com/v1", "usual"),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://team.openai.azure.com/openai/v1", None),
        ("https://api.deepseek.com", None),
    ],
)
def test_the_environments_key_is_for_its_own_provider(monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    assert resolve(PROVIDER, url, None).key == key

"""Where a model is served, and the key that opens it."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from backscroll.errors import InvalidInput


@dataclass(frozen=True)
class Provider:
    """An API's home, and the environment variables that its SDK reads."""

    url: str
    url_variable: str
    key_variable: str


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)  # may hold a password
    host: str
    key: str | None = field(repr=False)
    is_trusted: bool  # with what the environment holds for the provider: its key, account and extra headers

    def is_at(self, *domains: str) -> bool:
        return _within(self.host, *domains)


def resolve(provider: Provider, base_url: str | None, api_key: str | None) -> Endpoint:
    """Arguments win over the environment, and the environment over the provider's own address.

    A key from the environment is only for its provider, or for the address that the environment gives for it.
    """
    url = base_url or os.environ.get(provider.url_variable) or provider.url
    host = _host(url)
    if not host:
        setting = "base_url" if base_url else provider.url_variable
        raise InvalidInput(f"{setting} must be an http:// or https:// address, such as {provider.url}")
    is_trusted = _is_served_by(url, urlsplit(provider.url).netloc) or any(
        _host(known) and _address(known) == _address(url)
        for known in (provider.url, os.environ.get(provider.url_variable, ""))
    )
    if api_key is None and _is_served_by(url, "deepseek.com"):
        api_key = os.environ.get("DEEPSEEK_API_KEY") or None
    if api_key is None and is_trusted:
        api_key = os.environ.get(provider.key_variable)
    key = (api_key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("The API key holds characters that an HTTP header cannot carry")
    return Endpoint(url.rstrip("/"), host, key or None, is_trusted)


def _is_served_by(url: str, domain: str) -> bool:
    """Over plain HTTP, anyone on the way could answer for the domain."""
    parts = urlsplit(url)
    return parts.scheme == "https" and _within(parts.hostname or "", domain)


def _address(url: str) -> tuple[object, ...]:
    """The path counts, since a gateway may keep its customers and their providers apart by it."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, parts.hostname, port, parts.path.rstrip("/").removesuffix("/v1")


def _within(host: str, *domains: str) -> bool:
    return any(f".{host}".endswith(f".{domain}") for domain in domains)


def _host(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable()
    except ValueError:
        return None
    return parts.hostname if usable else None

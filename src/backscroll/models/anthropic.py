"""A summary model behind Anthropic's Messages API, or any server that speaks it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from backscroll.models.client import SdkModel, reported, visible_text
from backscroll.models.endpoint import Provider
from backscroll.models.failures import is_truncated
from backscroll.models.protocol import NO_REASONING, ModelReply, ModelRequest

if TYPE_CHECKING:
    import ssl

    import httpx2
    from anthropic import AsyncAnthropic

# This API's `input_tokens` counts only what the prompt cache neither read nor wrote.
_INPUT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class AnthropicModel(SdkModel["AsyncAnthropic"]):
    """`AnthropicModel(name, context_window=…)`, with an optional `base_url` and `api_key`.

    They default to `ANTHROPIC_BASE_URL` and `ANTHROPIC_API_KEY`. That key goes only to Anthropic or to
    `ANTHROPIC_BASE_URL`; any other server gets `api_key`, or none.
    """

    provider = "anthropic"
    _provider = Provider("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")

    def _new_client(self, key: str, tls: ssl.SSLContext) -> AsyncAnthropic:
        import anthropic

        return anthropic.AsyncAnthropic(
            base_url=self._endpoint.url.removesuffix("/v1"),  # the SDK adds its own
            api_key=key,
            # The SDK sends a bearer token, and compatible servers may know only the older header.
            default_headers={} if self._endpoint.is_at("anthropic.com") else {"x-api-key": key},
            http_client=anthropic.DefaultAsyncHttpxClient(verify=tls, follow_redirects=False),
            max_retries=0,
            timeout=None,
        )

    async def _send(self, client: AsyncAnthropic, request: ModelRequest) -> httpx2.Response:
        import anthropic

        needed = {"anthropic-version": "2023-06-01", "x-api-key": self._key}
        try:
            raw = await client.messages.with_raw_response.create(
                model=self.name,
                system=request.system,
                messages=[{"role": "user", "content": request.prompt}],
                max_tokens=request.max_tokens,
                extra_headers=self._headers(client.default_headers, anthropic.omit, needed),
                extra_body=_reasoning(request.reasoning_effort),
            )
        except anthropic.APIError as error:
            raise self._failed(error) from None
        return raw.http_response

    def _read(self, body: Any) -> ModelReply:
        return ModelReply(
            text=visible_text(body["content"]),
            truncated=is_truncated(body.get("stop_reason")),
            input_tokens=reported(body.get("usage"), *_INPUT_FIELDS),
            output_tokens=reported(body.get("usage"), "output_tokens"),
        )


def _reasoning(effort: str | None) -> dict[str, Any]:
    if effort is None:
        return {}
    if effort in NO_REASONING:
        return {"thinking": {"type": "disabled"}}
    return {"output_config": {"effort": "low" if effort == "minimal" else effort}}

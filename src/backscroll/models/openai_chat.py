"""A summary model behind OpenAI's chat completions, or any server that speaks them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from backscroll.models.client import SdkModel, reported, visible_text
from backscroll.models.endpoint import Endpoint, Provider
from backscroll.models.failures import is_truncated
from backscroll.models.protocol import NO_REASONING, ModelReply, ModelRequest

if TYPE_CHECKING:
    import ssl

    import httpx2
    from openai import AsyncOpenAI

_OPENAI_DOMAINS = ("openai.com", "openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com")
_WANTS_NEW_CAP = re.compile(r"use \W?max_completion_tokens\W? instead", re.IGNORECASE)


class OpenAIChatModel(SdkModel["AsyncOpenAI"]):
    """`OpenAIChatModel(name, context_window=…)`, with an optional `base_url` and `api_key`.

    They default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`. That key goes only to OpenAI or to
    `OPENAI_BASE_URL`; any other server gets `api_key`, or none.
    """

    provider = "openai"
    _provider = Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY")
    _learned_cap_name: str | None = None

    def _new_client(self, key: str, tls: ssl.SSLContext) -> AsyncOpenAI:
        import openai.resources.chat  # the SDK would load this later, on the event loop

        http = openai.DefaultAsyncHttpxClient(verify=tls, follow_redirects=False)
        return openai.AsyncOpenAI(
            base_url=self._endpoint.url, api_key=key, http_client=http, max_retries=0, timeout=None
        )

    async def _send(self, client: AsyncOpenAI, request: ModelRequest) -> httpx2.Response:
        import openai

        cap = self._learned_cap_name or cap_name(self._endpoint)
        try:
            raw = await client.chat.completions.with_raw_response.create(
                model=self.name,
                messages=[
                    {"role": "system", "content": request.system},
                    {"role": "user", "content": request.prompt},
                ],
                extra_headers=self._headers(client.default_headers, openai.omit),
                extra_body={cap: request.max_tokens, **reasoning(self._endpoint, request.reasoning_effort)},
            )
        except openai.APIError as error:
            if cap != "max_tokens" or not _WANTS_NEW_CAP.search(error.message):
                raise self._failed(error) from None
        else:
            return raw.http_response
        # A gateway in front of OpenAI, which its address did not give away.
        self._learned_cap_name = "max_completion_tokens"
        return await self._send(client, request)

    def _read(self, body: Any) -> ModelReply:
        choice = body["choices"][0]
        message = choice.get("message") or {}  # Gemini sends none with a filtered reply
        return ModelReply(
            text=visible_text(message.get("content")),
            truncated=is_truncated("refusal" if message.get("refusal") else choice.get("finish_reason")),
            input_tokens=reported(body.get("usage"), "prompt_tokens"),  # counts cached tokens too
            output_tokens=reported(body.get("usage"), "completion_tokens"),
        )


def cap_name(endpoint: Endpoint) -> str:
    """OpenAI's reasoning models refuse the old name; other servers may ignore the new one and run on."""
    return "max_completion_tokens" if endpoint.is_at(*_OPENAI_DOMAINS) else "max_tokens"


def reasoning(endpoint: Endpoint, effort: str | None) -> dict[str, Any]:
    if effort is None:
        return {}
    if effort not in NO_REASONING:
        return {"reasoning_effort": effort}
    if endpoint.is_at("deepseek.com"):
        return {"thinking": {"type": "disabled"}}
    return {"reasoning_effort": "none"}

"""The one table of what providers' errors and stop reasons mean, for the clients, the adapters and DSH."""

import re
from collections.abc import Container
from typing import NamedTuple

from backscroll.errors import Failure


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


class Rule(NamedTuple):
    """It applies if the status is one of `statuses`, and the text holds `words`. None stands for any."""

    failure: Failure
    statuses: Container[int | None] | None = None
    words: re.Pattern[str] | None = None


_OVERFLOW = _any_of(
    r"context.(length|window|size).{0,10}exceed",  # OpenAI's code, llama.cpp, MiniMax, gateways
    r"maximum (context|prompt|model) (length|limit)",  # OpenAI, DeepSeek, vLLM, OpenRouter, xAI, Mistral
    r"(exceed(s|ed)?|(longer|greater) than)[\w ']{0,30}context.(length|window|size|limit)",  # Anthropic, LM Studio
    r"context length is only|configured context size",  # vLLM, DS4
    r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
    r"(prompt|input) (token count|tokens|length).{0,40}(exceed|only supports)",  # Gemini, Vertex, Copilot, OpenAI
    r"prompt (exceeds max length|超长)|more than max tokens allowed",  # GLM
    r"range of input length",  # Qwen
    r"exceeded model token limit|token limit exceeded",  # Kimi
    r"reduce the length of the messages|while limit is \d",  # Groq, Cerebras
    r"max_new_tokens` must be|exceed max message tokens|too many (input )?tokens",  # TGI, Doubao, Cohere
    r"'(input|messages)[^']{0,60}': string too long",  # OpenAI
    r"request_too_large|(entity|payload) too large",  # a 413 whose status has been lost
)
TOO_MANY_IMAGES = _any_of(
    r"too many images|too much media|many-image request",  # Azure, Groq, Bedrock, Anthropic
    r"at most \d+ image|\d images, exceeding",  # vLLM, gateways
    r"exceed\w{0,3} (the )?max\w{0,4} number of images|number of images.{0,30}exceed",  # Azure, Mistral
)
# Not the bare word "quota": Gemini uses it for limits that pass within the minute.
_QUOTA = _any_of(
    r"insufficient.(quota|balance|credits)|credit balance|billing_(error|hard_limit)",
    r"exceeded_current_quota_error|code\W{1,5}1113\b|余额不足",  # Kimi, GLM
    r"arrearage|all available credits",  # Qwen, xAI
    r"reached your [\w ]{0,30}API usage limits|enforced_spend_limit_reached",  # Anthropic
)
_FILTERED = _any_of(
    r"content.{0,12}(filter|policy|risk)|moderation|guardrail|safety|prohibited|sensitive|inappropriate|flagged",
    r"data_inspection_failed|\brefusal\b|recitation|blocklist|敏感|不安全",
)
_NO_ERROR_STATUS = (None, *range(300))  # an error inside a stream or a 200 has only its words
_MAY_BE_FOR_SIZE = {None, *range(600)} - {401, 403, 429}

# The first rule that applies decides. With none, the request was rejected.
RULES = (
    Rule(Failure.OVERFLOW, (413,)),
    Rule(Failure.OVERFLOW, (429,), _any_of("request too large for")),  # OpenAI: more than a whole minute's allowance
    Rule(Failure.RATE_LIMIT, None, _any_of("#token-limit", "throttl")),  # Qwen calls it a quota; Bedrock, many tokens
    Rule(Failure.QUOTA, (402,)),
    Rule(Failure.QUOTA, (400,), _any_of(r"(daily|weekly|monthly) [\w ]{0,20}limit")),  # even of tokens, it is no window
    Rule(Failure.OVERFLOW, _MAY_BE_FOR_SIZE, _OVERFLOW),
    Rule(Failure.OVERFLOW, _MAY_BE_FOR_SIZE, TOO_MANY_IMAGES),
    Rule(Failure.QUOTA, None, _QUOTA),
    Rule(Failure.REJECTED, (403,), _FILTERED),  # OpenRouter
    Rule(Failure.AUTH, (401, 403)),
    Rule(Failure.AUTH, None, _any_of("authentication_error", "invalid.api.key", "api key not valid")),
    Rule(Failure.RATE_LIMIT, (429,)),
    Rule(Failure.RATE_LIMIT, _NO_ERROR_STATUS, _any_of("rate.?limit", "too many requests", "tier capacity exceeded")),
    Rule(Failure.REJECTED, _NO_ERROR_STATUS, _any_of("content.(filter|policy)", "invalid_request_error")),
    Rule(Failure.TRANSPORT, (*_NO_ERROR_STATUS, 408, *range(500, 1000))),
)

# What stands just before the window in a refusal that names it.
WINDOW = re.compile(
    r"(?:(?:maximum (?:context|prompt|model|allowed input) length|context (?:length|size))(?: is only| is| of)? \(?"
    r"|tokens > |context limit: [\d +]{1,30}> |tokens allowed \(|only supports up to |model token limit: "
    r"|should be \[1, ?|too large for model with |(?:exceeds the|configured) limit of |while limit is |must be <= )"
    r"(\d{4,8}|\d{1,3}(?:,\d{3}){1,2})(?![\d,]\d)",
    re.IGNORECASE,
)

# How a refusal for too many images gives the limit. Anthropic's is shared with the pages of documents.
IMAGE_LIMITS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<pages>\d{1,6}) document pages \+ \d+ images (?:>|\\u003e) (?P<most>\d{1,6})",
        r"documents: \d+ \+ (?P<pages>\d{1,6}) (?:>|\\u003e) (?P<most>\d{1,6})",
        r"\b(?:max|maximum|at most|up to|limit)(?: number of images| allowed)?(?: is| of|:)? \(?(?P<most>\d{1,6})",
    )
)
FEW_IMAGES = 20  # with more, Anthropic calls it a many-image request, and takes only small ones

# Gemini gives its wait in the body: as a field, and in the message, which may be all that a host passes on.
RETRY_DELAY = re.compile(r"(?:retry_?delay\W{1,8}|please retry in )(\d{1,9}(?:\.\d+)?)s", re.IGNORECASE)

# DSH's own codes, as the statuses that they stand for.
DSH_STATUSES = {
    "CONTEXT_WINDOW_EXCEEDED": 413,
    "RATE_LIMIT": 429,
    "QUOTA": 402,
    **dict.fromkeys(("AUTH", "INVALID_CREDENTIAL"), 401),
    **dict.fromkeys(("SERVER", "TRANSPORT", "TIMEOUT", "STREAM_CLOSED", "MALFORMED_RESPONSE"), 500),
}

# In lower case; None is a natural end. The APIs share them, because gateways pass one's reasons through another.
STOPS: dict[str, Failure | None] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed")),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "max-tokens"), Failure.TRUNCATED),
    # The window filled up, so a larger cap cannot help but a smaller input can.
    **dict.fromkeys(("model_context_window_exceeded", "model_length"), Failure.OVERFLOW),
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "guardrail_intervened"), Failure.REJECTED),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii", "sensitive"), Failure.REJECTED),
    # No tools are offered, and the text before a call is a preamble, not an answer.
    **dict.fromkeys(("tool_calls", "tool_call", "function_call", "tool_use"), Failure.REJECTED),
}

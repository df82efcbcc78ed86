"""One summary from the model, with its retries."""

import asyncio
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Protocol

from opentelemetry.trace import Span, SpanKind

from backscroll.compaction.checks import accept
from backscroll.compaction.chunks import Chunk
from backscroll.compaction.prompts import Brief
from backscroll.compaction.usage import Usage
from backscroll.errors import Failure, InvalidInput, ModelError
from backscroll.history.budget import default_output
from backscroll.history.tokens import estimate
from backscroll.models.failures import classify_exception, is_filtered
from backscroll.models.protocol import Model, ModelReply, ModelRequest
from backscroll.models.reasoning import LeastReasoning
from backscroll.settings import DEFAULT_LEAF_TOKENS, Settings
from backscroll.tracing import known, traced

FIRST_RETRY_SECONDS = 0.5
_MARGIN = 0.15
_SMALLEST_CHUNK = 100
_AMPLE_CHUNK = 1000
_LONGEST_SAMPLE = "a b " * 25
_TRANSIENT = (Failure.TRANSPORT, Failure.RATE_LIMIT, Failure.TIMEOUT)
_BAD_OUTPUT = (Failure.EMPTY, Failure.DEGENERATE)


class Meter(Protocol):
    """Where a session's calls are recorded."""

    session: str

    async def before_call(self) -> None:
        """Raises if the call must not be made."""

    def after_reply(self, tokens: Usage) -> None:
        """It must not wait: a cancellation there would lose a summary that is paid for."""


class ModelCaller:
    def __init__(
        self,
        model: Model,
        settings: Settings,
        brief: Brief,
        *,
        scale: float = 1.0,
        most_output: int | None = None,
        meter: Meter | None = None,
    ) -> None:
        self.model, self.settings, self.brief = model, settings, brief
        self.usage, self._meter = Usage(), meter
        self.has_worked = False  # in this session
        self._most_output = most_output or model.context_window
        self.cap = min(settings.summary_tokens or default_output(model.context_window), self._most_output)
        self._reasoning = LeastReasoning()
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._framing = estimate(brief.system) + estimate(brief.prompt(Chunk(()), self.cap)) + 16
        usable = (model.context_window - self.cap) * (1 - _MARGIN)
        # The scale is the working model's: it must not starve this one.
        self._scale = max(1.0, min(scale, usable / (self._framing + _AMPLE_CHUNK)))
        self.capacity = int(usable / self._scale) - self._framing
        if self.capacity < _SMALLEST_CHUNK:
            raise InvalidInput(
                f"the summary model's window ({model.context_window:,}) has no room beside its prompt and "
                f"summary_tokens ({self.cap:,}): raise summary_window, or lower summary_tokens"
            )
        wanted = settings.leaf_tokens or DEFAULT_LEAF_TOKENS
        self.leaf_tokens = self.capacity if wanted == "auto" else min(wanted, self.capacity)

    async def summarise(self, chunk: Chunk, target: int) -> str:
        sent = self._framing + chunk.tokens
        ceiling = min(self.model.context_window - int(sent * self._scale * 1.05), self._most_output)
        cap, transient, truncated, refused = self.cap, 0, 0, 0
        async with self._slots:
            while True:
                brief = self.brief
                try:
                    prompt = brief.prompt(chunk, min(target, self.cap * 3 // 5))
                    if self._meter:
                        await self._meter.before_call()
                    with self._span(cap) as span:
                        return accept(await self._ask(prompt, cap, sent, span), chunk, cap)
                except ModelError as error:
                    if error.code in _TRANSIENT and transient < self.settings.transport_retries:
                        await self._wait(error, transient)
                        transient += 1
                    elif error.code is Failure.TRUNCATED and truncated < self.settings.truncation_retries:
                        if cap >= ceiling:
                            raise
                        cap = min(2 * cap, ceiling)
                        truncated += 1
                    elif error.code in _BAD_OUTPUT and refused < min(1, self.settings.transport_retries):
                        refused += 1
                    elif truncated and error.code is Failure.REJECTED:
                        cause = f"the summary was cut off, and a cap of {cap:,} tokens was refused: {error}"
                        raise ModelError(Failure.TRUNCATED, cause) from error
                    elif brief.user_sample and self.refuses_text(error):
                        self.brief = replace(brief, user_sample="")  # it is in every prompt, and may be the cause
                    else:
                        raise

    def refuses_text(self, error: ModelError) -> bool:
        """Whether a refusal may be of what this one prompt held: a filter says so, or the model took our others."""
        return error.code is Failure.REJECTED and (self.has_worked or is_filtered(str(error)))

    def _span(self, cap: int) -> AbstractContextManager[Span]:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": getattr(self.model, "provider", None),
            "gen_ai.request.model": self.model.name,
            "gen_ai.request.max_tokens": cap,
            "gen_ai.conversation.id": self._meter.session if self._meter else None,
        }
        return traced(f"chat {self.model.name}", attributes, SpanKind.CLIENT)

    def _record(self, reply: ModelReply, span: Span) -> None:
        tokens = Usage(input_tokens=reply.input_tokens or 0, output_tokens=reply.output_tokens or 0)
        self.usage += tokens
        if self._meter:
            self._meter.after_reply(tokens)
        reported = {"gen_ai.usage.input_tokens": reply.input_tokens, "gen_ai.usage.output_tokens": reply.output_tokens}
        span.set_attributes(known(reported))
        span.set_attribute("gen_ai.response.finish_reasons", ["length" if reply.truncated else "stop"])

    async def _ask(self, prompt: str, cap: int, sent: int, span: Span) -> str:
        request = ModelRequest(
            system=self.brief.system, prompt=prompt, max_tokens=cap, reasoning_effort=self.settings.reasoning_effort
        )
        self.usage += Usage(calls=1)
        try:
            async with asyncio.timeout(self.settings.request_timeout):
                reply = await self._reasoning.ask(self._complete, request)
        except TimeoutError:
            cause = f"the summary model did not answer within request_timeout ({self.settings.request_timeout:g} s)"
            raise ModelError(Failure.TIMEOUT, cause) from None
        self._record(reply, span)
        if reply.input_tokens and self._was_cut(reply.input_tokens, request, sent):
            cause = f"the summary model read only {reply.input_tokens:,} of about {sent:,} tokens; check its window"
            raise ModelError(Failure.OVERFLOW, cause)
        if reply.truncated:
            raise ModelError(Failure.TRUNCATED, f"the summary was truncated at its cap of {cap:,} tokens")
        self.has_worked = True
        return reply.text

    async def _complete(self, request: ModelRequest) -> ModelReply:
        try:
            return await self.model.complete(request)
        except ModelError:
            raise
        except Exception as error:  # someone's own Model lets its SDK's errors through
            raise classify_exception(error) from error

    async def _wait(self, error: ModelError, attempt: int) -> None:
        seconds = max(error.retry_after or 0, FIRST_RETRY_SECONDS * 2**attempt)
        if seconds > min(self.settings.request_timeout, self.settings.job_timeout):
            raise error
        await asyncio.sleep(seconds)

    def _was_cut(self, read: int, request: ModelRequest, sent: int) -> bool:
        """Ollama drops what does not fit and answers as if all were well. Only its usage shows it."""
        # Some servers report characters / 4, which is low on Chinese with nothing lost.
        least = min(sent, (len(request.system) + len(request.prompt)) // 4)
        return read < 0.65 * least or read >= self.model.context_window


def check_summary_room(model: Model, settings: Settings) -> None:
    """Raises `InvalidInput` if no job could run with these settings, so that none finds that out mid-session."""
    ModelCaller(model, settings, Brief(settings.guidance, user_sample=_LONGEST_SAMPLE))

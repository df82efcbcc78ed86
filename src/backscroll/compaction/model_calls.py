"""One summary from the model, with its retries."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Protocol

from opentelemetry.trace import Span, SpanKind

from backscroll.compaction.chunks import Chunk, Piece
from backscroll.compaction.prompts import Brief, accept
from backscroll.errors import Failure, InvalidInput, ModelError
from backscroll.history.budget import default_output
from backscroll.history.tokens import estimate
from backscroll.models.failures import classify_exception
from backscroll.models.protocol import LeastReasoning, Model, ModelReply, ModelRequest, Usage
from backscroll.settings import DEFAULT_LEAF_TOKENS, Settings
from backscroll.tracing import known, traced

FIRST_RETRY_SECONDS = 0.5
_MARGIN = 0.15
_SMALLEST_CHUNK = 100
_AMPLE_CHUNK = 1000
_LONGEST_SAMPLE = "a b " * 25
_TRANSIENT = (Failure.TRANSPORT, Failure.RATE_LIMIT, Failure.TIMEOUT)
_BAD_OUTPUT = (Failure.EMPTY, Failure.DEGENERATE)
_HARMLESS = Chunk.of([Piece("summary", "0", "The meeting was moved to Tuesday.")])
_HARMLESS_LENGTH = 20


class TextRefused(ModelError):
    """The model refused one prompt and then answered a harmless one, so the cause is in that prompt's text."""


class NoRoomToReply(ModelError):
    """The reply was truncated, and the text leaves the window no room for a larger cap."""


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
                    return await self._attempt(prompt, chunk, cap, sent)
                except TextRefused:
                    if not brief.user_sample:
                        raise
                    self.brief = replace(brief, user_sample="")  # it is in every prompt, and may be the cause
                except ModelError as error:
                    if error.code in _TRANSIENT and transient < self.settings.transport_retries:
                        await self._wait(error, transient)
                        transient += 1
                    elif error.code is Failure.TRUNCATED and truncated < self.settings.truncation_retries:
                        if cap >= self._most_output:
                            raise
                        if cap >= ceiling:
                            raise NoRoomToReply(error.code, str(error)) from error
                        cap = min(2 * cap, ceiling)
                        truncated += 1
                    elif error.code in _BAD_OUTPUT and refused < min(1, self.settings.transport_retries):
                        refused += 1
                    elif truncated and error.code is Failure.REJECTED:
                        cause = f"the summary was cut off, and a cap of {cap:,} tokens was refused: {error}"
                        raise ModelError(Failure.TRUNCATED, cause) from error
                    else:
                        raise

    async def _attempt(self, prompt: str, chunk: Chunk, cap: int, sent: int) -> str:
        try:
            async with self._call(cap) as span:
                return accept(self._whole_text(await self._ask(prompt, cap, span), prompt, cap, sent), chunk, cap)
        except ModelError as error:
            if error.code is not Failure.REJECTED:
                raise
            # No wording tells a filter from a spend limit, and a limit can arrive at any call. So each refusal is
            # followed by the same request with none of the session's text, whose failure is raised in its place.
            async with self._call(cap) as span:
                await self._ask(replace(self.brief, user_sample="").prompt(_HARMLESS, _HARMLESS_LENGTH), cap, span)
            raise TextRefused(error.code, str(error)) from error

    @asynccontextmanager
    async def _call(self, cap: int) -> AsyncIterator[Span]:
        """Count one call, and trace it."""
        if self._meter:
            await self._meter.before_call()
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": getattr(self.model, "provider", None),
            "gen_ai.request.model": self.model.name,
            "gen_ai.request.max_tokens": cap,
            "gen_ai.conversation.id": self._meter.session if self._meter else None,
        }
        with traced(f"chat {self.model.name}", attributes, SpanKind.CLIENT) as span:
            yield span

    def _record(self, reply: ModelReply, span: Span) -> None:
        tokens = Usage(input_tokens=reply.input_tokens or 0, output_tokens=reply.output_tokens or 0)
        self.usage += tokens
        if self._meter:
            self._meter.after_reply(tokens)
        reported = {"gen_ai.usage.input_tokens": reply.input_tokens, "gen_ai.usage.output_tokens": reply.output_tokens}
        span.set_attributes(known(reported))
        span.set_attribute("gen_ai.response.finish_reasons", ["length" if reply.truncated else "stop"])

    async def _ask(self, prompt: str, cap: int, span: Span) -> ModelReply:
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
        return reply

    def _whole_text(self, reply: ModelReply, prompt: str, cap: int, sent: int) -> str:
        if reply.input_tokens and self._was_cut(reply.input_tokens, prompt, sent):
            cause = f"the summary model read only {reply.input_tokens:,} of about {sent:,} tokens; check its window"
            raise ModelError(Failure.OVERFLOW, cause)
        if reply.truncated:
            raise ModelError(Failure.TRUNCATED, f"the summary was truncated at its cap of {cap:,} tokens")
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

    def _was_cut(self, read: int, prompt: str, sent: int) -> bool:
        """Ollama drops what does not fit and answers as if all were well. Only its usage shows it."""
        # Some servers report characters / 4, which is low on Chinese with nothing lost.
        least = min(sent, (len(self.brief.system) + len(prompt)) // 4)
        return read < 0.65 * least or read >= self.model.context_window


def check_summary_room(model: Model, settings: Settings) -> None:
    """Raises `InvalidInput` if no job could run with these settings, so that none finds that out mid-session."""
    ModelCaller(model, settings, Brief(settings.guidance, user_sample=_LONGEST_SAMPLE))

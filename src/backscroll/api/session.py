"""One conversation: its record, its view, and recall over it."""

import asyncio
import copy
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import replace
from datetime import datetime
from typing import Any

from backscroll.api.messages import Given, SessionMessages
from backscroll.compaction.draft import Preview, Report
from backscroll.compaction.summary_calls import Progress
from backscroll.engine import driver
from backscroll.engine.backoff import Backoff, backoff_of
from backscroll.engine.calibration import Calibration, RequestShape
from backscroll.engine.driver import OnCompaction, Order
from backscroll.engine.policy import NOTHING, Trigger, decide
from backscroll.engine.sizing import LastShape
from backscroll.engine.stored import OpenSession, StoredLog
from backscroll.errors import Failure, InvalidInput
from backscroll.formats.base import WireFormat
from backscroll.formats.wire.openai_chat import OpenAIChat
from backscroll.formats.wire.sdk_objects import request_tokens
from backscroll.history.events import RECALL_TOOL, Message
from backscroll.history.times import seconds_of
from backscroll.history.view import View
from backscroll.models.failures import classify_exception
from backscroll.models.protocol import Model, Usage
from backscroll.recall.attachments import Attachment, Recalled, attachments_of
from backscroll.recall.describe import describe
from backscroll.recall.expand import Page, expand
from backscroll.recall.outline import outline
from backscroll.recall.search import Hits, find
from backscroll.recall.semantic.background import embed_now
from backscroll.recall.semantic.loading import try_to_load
from backscroll.recall.tool import DESCRIPTION, SCHEMA, recall, recall_with_media, reply_tokens, scope_of
from backscroll.record import pins
from backscroll.record.brief import BRIEF_CHARS, KEPT_NOTES, brief, newer_notes
from backscroll.record.catalogue import usage_of
from backscroll.record.pins import Pin
from backscroll.settings import Settings
from backscroll.store.worker import aside
from backscroll.view.writer import NOTHING_BESIDE, RequestWriter


class AsyncSession(SessionMessages):
    """Made by `AsyncDatabase.session`."""

    def __init__(
        self, session: OpenSession, shape: RequestShape, model: Model | None, on_compaction: OnCompaction | None = None
    ) -> None:
        super().__init__(session)
        self._model = model
        self._calibration = Calibration(self._store)
        self._settings = shape.settings
        self._shape = shape  # those of the last `context`
        self._last_shape = LastShape(self._store)
        self._on_compaction = on_compaction
        self._sent: View | None = None
        self._writer = RequestWriter(self._store)
        self._beside = NOTHING_BESIDE  # of the last `context`

    @property
    def tool(self) -> Any:
        """The definition of `lcm_recall`: a dict in the session's format, typed so that any SDK takes it."""
        format = self._store.format if isinstance(self._store.format, WireFormat) else OpenAIChat()
        return format.tool_definition(RECALL_TOOL, DESCRIPTION, copy.deepcopy(SCHEMA))

    async def pin(self, *, seq: int | None = None, text: str | None = None) -> int:
        """Keep an event or a note in every view from now on, word for word. Returns the id that `unpin` takes.

        One that cannot fit beside the other pins, on the shape of the last `context`, raises `InvalidInput`.
        """

        def pin() -> int:
            budget = self._calibration.budget(self._log().shape, self._record.view())
            return pins.pin(self._store, budget, seq=seq, text=text)

        return await self._session.write(pin)

    async def unpin(self, id: int) -> None:
        await self._session.write(lambda: pins.unpin(self._store, id))

    async def pins(self) -> list[Pin]:
        """Oldest first, less those whose event is retracted."""
        return await self._session.read(lambda: pins.listed(self._store))

    async def context(
        self, *, tools: Any = None, system: Any = None, max_output_tokens: int | None = None, background: bool = False
    ) -> list[Any]:
        """The messages to send, compacted if they must be. `tools` and `system` are counted, not included.

        With `background`, summaries are written behind the conversation, and it waits only for a view that cannot fit.
        """
        log = self._log_for(tools, system, max_output_tokens)
        ready = await self._context_if_nothing_is_due(log, background)
        return await self._compact_for_context(log, background) if ready is None else ready

    async def prepare(self) -> None:
        """Past `prepare_ratio`, write the full leaves now, so that the next compaction is short. Commits nothing."""
        await self._run(self._log(), Order(Trigger.PREPARE))

    async def report_usage(self, input_tokens: int | Given | None) -> None:
        """Calibrate the estimate on the last `context`. Give the response's `usage`, or a count with cached tokens."""
        tokens = request_tokens(input_tokens)
        if tokens is not None and (sent := self._sent):
            await self._session.write(lambda: self._calibration.note_usage(self._shape, sent, tokens))

    async def report_overflow(self, error: BaseException | None = None) -> bool:
        """Say that the last `context` was refused. True if it was for its size: the next one is then smaller."""
        refusal = None if error is None else classify_exception(error)
        if refusal and refusal.code is not Failure.OVERFLOW:
            return False
        reserve = self._shape.settings.max_output_tokens or 0
        told = f"{error} {refusal}"
        self._calibration.note_named_window(self._shape.model, told, above=reserve)
        if sent := self._sent:
            shape = self._log().shape
            await self._session.write(lambda: self._calibration.note_refusal(shape, sent, told))
        return True

    async def compact(
        self, *, focus: str | None = None, on_progress: Callable[[Progress], object] | None = None
    ) -> Report:
        """Compact now; with no summary model, into a digest. A failure raises, and changes nothing."""
        log = self._log()
        report = await self._run(log, Order(Trigger.MANUAL, focus or "", on_progress=on_progress))
        if report is None:
            return await _unchanged(log)
        await self._remember(log.shape)
        return replace(report, tokens_after=log.sendable.tokens) if log.sendable else report

    async def preview(self, *, focus: str | None = None) -> Preview:
        """What `compact` would write. It commits nothing, and a `compact` with the same focus reuses its work."""
        log, order = self._log(), Order(Trigger.MANUAL, focus or "")
        if draft := await self._session.scheduler.run(order.trigger, lambda: driver.preview(log, order)):
            return Preview(text=draft.checkpoint.text, report=draft.report)
        return Preview(text="", report=await _unchanged(log))

    async def undo(self) -> None:
        """Go back to the view before the last compaction or clearing, plus later messages. It stays while it fits."""
        await self._session.write(self._record.undo)

    async def usage(self) -> Usage:
        """All of its summary calls so far, from any process: failed, cancelled and background ones too."""
        return await self._session.read(lambda: usage_of(self._store))

    async def backoff(self) -> Backoff | None:
        """The summary model's last failure, until it next succeeds."""
        return await self._session.read(lambda: backoff_of(self._store))

    async def search(
        self,
        query: str | None = None,
        *,
        limit: int = 10,
        origin: str | None = None,
        tool: str | None = None,
        first_seq: int | None = None,
        last_seq: int | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        newest: bool = False,
    ) -> Hits:
        """The best matches. With no query, the events that pass the filters, in their order or its reverse."""
        scope = scope_of(since, until, origin=origin, tool=tool, first_seq=first_seq, last_seq=last_seq, limit=limit)
        if model := self._session.reader.semantic_model:
            await aside(lambda: try_to_load(model, may_download=False))
        return await self._session.read(
            lambda: find(self._store, query, scope, limit, newest=newest, reader=self._session.reader)
        )

    async def embed(self) -> None:
        """Wait until every event can be found by its meaning. Without this, that comes about in the background."""
        if not self._settings.semantic:
            raise InvalidInput("open the session with semantic=True to embed it")
        await asyncio.to_thread(embed_now, self._store.location, self.id, self._settings.semantic_model)

    async def expand(
        self,
        *,
        seq: int | None = None,
        node: str | None = None,
        query: str | None = None,
        offset: int | None = None,
        around: int = 0,
        origin: str | None = None,
        tool: str | None = None,
        first_seq: int | None = None,
        last_seq: int | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        newest: bool = False,
    ) -> Page:
        """A page of exact text. With a query and no offset, it opens at the best match.

        The filters narrow a node's events or a query's matches. Alone, they pick the first event, or the newest.
        `around` adds the starts of so many events on each side, whatever the filters.
        """
        scope = scope_of(since, until, origin=origin, tool=tool, first_seq=first_seq, last_seq=last_seq)
        return await self._session.read(
            lambda: expand(
                self._store,
                seq=seq,
                node=node,
                query=query,
                offset=offset,
                around=around,
                scope=scope,
                newest=newest,
                reader=self._session.reader,
            )
        )

    async def describe(self, node: str | None = None) -> str:
        text = await self._session.read(lambda: describe(self._store, node))
        backoff = await self.backoff() if node is None else None
        return f"{text}\n{backoff}" if backoff else text

    async def outline(self, *, since: datetime | None = None, until: datetime | None = None, offset: int = 0) -> str:
        """A page of the requests, each with how it ended, its files, commits, open failures and rules."""
        start, end = seconds_of(since, "since"), seconds_of(until, "until")
        return await self._session.read(lambda: outline([self._store], since=start, until=end, offset=offset))

    async def brief(self, *, max_chars: int = BRIEF_CHARS) -> str:
        """The user's rules, the request in hand, open to-dos and failures, changed files and pins, with no model."""
        if newer := await self._session.read(lambda: newer_notes(self._store)):
            await self._session.write(lambda: self._store.put(KEPT_NOTES, newer))
        return await self._session.read(lambda: brief(self._store, max_chars))

    async def recall(self, arguments: Mapping[str, Any] | str) -> str:
        """Answer a call of `lcm_recall`. Its arguments may be a mapping or their JSON."""
        tokens = reply_tokens(self._shape.settings.context_window)
        caller = copy_context()  # holds its span, which the store's thread knows nothing of
        return await self._session.read(
            lambda: caller.run(recall, self._store, arguments, tokens, self._session.reader)
        )

    async def recall_with_media(self, arguments: Mapping[str, Any] | str) -> Recalled:
        """Like `recall`, with those images and documents of an expanded event that the window has room for."""
        window, caller = self._shape.settings.context_window, copy_context()
        return await self._session.read(
            lambda: caller.run(recall_with_media, self._store, arguments, window, self._session.reader)
        )

    async def attachments(self, seq: int) -> list[Attachment]:
        """The images and documents whose bytes an event holds, whether or not it is still in the view."""
        return await self._session.read(lambda: attachments_of(self._store, seq))

    def _log_for(self, tools: Any, system: Any, max_output_tokens: int | None) -> StoredLog:
        """Take the shape of the next request, which later calls go by too."""
        settings = self._settings
        if max_output_tokens is not None:
            settings = Settings.of({**dict(settings), "max_output_tokens": max_output_tokens})
        self._beside = self._writer.beside(tools, system)
        self._shape = RequestShape(settings, self._shape.model, self._beside.tokens)
        return self._log()

    def _log(self) -> StoredLog:
        shape, given = self._shape, self._shape.settings.context_window
        if (window := self._calibration.window(shape.model, given)) != given:
            self._shape = shape = replace(shape, settings=shape.settings.model_copy(update={"context_window": window}))
        return StoredLog(self._session, self._calibration, shape, self._model, self._writer, self._beside)

    async def _context_if_nothing_is_due(self, log: StoredLog, background: bool) -> list[Message] | None:
        """An ordinary turn: one read, which needs no event loop."""

        def read() -> list[Message] | None:
            now = log.read_now()
            if not self._last_shape.is_known(log.shape):
                self._last_shape.is_stored(log.shape)  # asked here, it costs a new handle no round trip
            triggers = (Trigger.REQUEST, Trigger.IDLE) if background else (Trigger.TURN,)
            is_due = not now.fits or any(decide(now, trigger) is not NOTHING for trigger in triggers)
            return None if is_due else self._send(log)

        messages = await self._session.read(read)
        await self._remember(log.shape)
        return messages

    async def _compact_for_context(self, log: StoredLog, background: bool) -> list[Message]:
        now = await log.read() if background else None
        if now and now.fits:
            if not self._session.scheduler.running and decide(now, Trigger.REQUEST) is not NOTHING:
                await self._run(log, Order(Trigger.REQUEST))
            order = Order(Trigger.IDLE, on_compaction=self._on_compaction)
            self._session.scheduler.run_behind(order.trigger, lambda: driver.run(replace(log), order))
        else:
            if now and decide(now, Trigger.TURN).batch:
                self._session.scheduler.give_way()
            await self._run(log, Order(Trigger.TURN))
        messages = await self._session.read(lambda: self._send(log))
        await self._remember(log.shape)
        return messages

    async def _run(self, log: StoredLog, order: Order) -> Report | None:
        order = replace(order, on_compaction=self._on_compaction)
        return await self._session.scheduler.run(order.trigger, lambda: driver.run(log, order))

    async def _remember(self, shape: RequestShape) -> None:
        last = self._last_shape
        if not (last.is_known(shape) or await self._session.read(lambda: last.is_stored(shape))):
            await self._session.write(lambda: last.save(shape))
        if self._writer.has_unsaved:
            await self._session.write(self._writer.save)

    def _send(self, log: StoredLog) -> list[Message]:
        assert log.sendable
        messages, self._sent = self._writer.write(log.sendable, log.beside, log.shape.model, self._record.next_seq)
        return messages


async def _unchanged(log: StoredLog) -> Report:
    now = await log.read()
    tokens = (log.sendable or now.view).tokens
    return Report(tokens_before=tokens, tokens_after=tokens)

"""Reading a linked session: its view from the host's log, and the budget of the model that it really uses."""

from dataclasses import dataclass, replace
from typing import Any

from backscroll.engine.calibration import Calibration, Terms
from backscroll.errors import InvalidInput
from backscroll.history.budget import Budget, default_output
from backscroll.history.events import Message
from backscroll.history.tokens import estimate_json
from backscroll.history.view import View
from backscroll.hosts.dsh.host import Host, input_tokens
from backscroll.hosts.dsh.routes import Route
from backscroll.hosts.dsh.settings import PluginSettings
from backscroll.models.failures import window_named_in
from backscroll.record.logs.host_log import catch_up
from backscroll.record.record import Record
from backscroll.store.worker import Worker

WRAPPER_TOKENS = 130  # what the host puts around a checkpoint


@dataclass(frozen=True)
class Header:
    """What the log last said of the session's requests."""

    model: str = ""
    max_tokens: int | None = None
    tools: int = 0  # estimated tokens
    is_implausible: bool = False  # the last reported usage
    is_goal_over: bool = False  # `/goal clear` leaves no message, so only the log's own rows show it

    def switched_to(self, model: str) -> "Header":
        return self if model == self.model else Header(model, tools=self.tools, is_goal_over=self.is_goal_over)


@dataclass(frozen=True)
class NextRequest:
    view: View
    settings: PluginSettings  # those in force for the model, with its window and reserve filled in
    terms: Terms
    budget: Budget
    route: Route | None

    @property
    def tokens(self) -> int:
        """The view and the tools' definitions, as reports and the explorer count them."""
        return self.view.tokens + self.terms.beside - WRAPPER_TOKENS

    @property
    def summary_model(self) -> str | None:
        return self.settings.summary_model or (self.terms.model if self.settings.mode == "direct" else None)


class LinkedReader:
    def __init__(self, host: Host, worker: Worker, record: Record, settings: PluginSettings) -> None:
        self._host, self._worker, self._record = host, worker, record
        self._calibration = Calibration(record.store)
        with record.store.db.reading():
            stored = record.store.facts.get("header", {})
        self._logged = Header(**{name: value for name, value in stored.items() if name != "scale"})  # format 1's
        self.configured = settings
        self.model: str | None = None  # as the host last told it; after a switch, the log lags behind
        self.route: Route | None = None
        self.route_error: str | None = None
        self.sent: NextRequest | None = None  # with which the next usage figure is compared
        self.replies = 0

    @property
    def header(self) -> Header:
        return self._logged.switched_to(self.model) if self.model else self._logged

    @property
    def settings(self) -> PluginSettings:
        """Those in force for the session's model."""
        return self.route.applied_to(self.configured) if self.route else self.configured.for_model(self.header.model)

    async def view(self) -> View:
        def read() -> View:
            self._catch_up()
            return self._record.view()

        return await self._worker.run(read)

    async def catch_up(self) -> None:
        await self._worker.run(self._catch_up)

    async def read(self, *, window_if_unknown: int | None = None) -> NextRequest:
        view, header, route = await self.view(), self.header, self.route
        if not header.model:
            raise InvalidInput("this session has not called a model yet").worded_as("error.no_request")
        model, settings = self._working_model, self.settings
        facts = await self._host.facts(model)
        window = self._calibration.window(model, settings.context_window or facts.window) or window_if_unknown
        if window is None:
            raise InvalidInput(
                f"DSH does not list the model {model}, so its window is unknown: add the model to its "
                "provider's list, or set context_window in model_policies"
            ).worded_as("error.no_window", model=model)
        reserve = settings.max_output_tokens or header.max_tokens or facts.max_tokens or window
        if reserve >= window:  # no provider could hold that much back
            reserve = default_output(window)
        if margin := window - facts.usable(window):
            reserve = max(reserve, margin + min(reserve, default_output(window)))
        settings = settings.model_copy(update={"context_window": window, "max_output_tokens": reserve})
        terms = Terms(settings, model, header.tools + WRAPPER_TOKENS)
        budget = await self._worker.read(lambda: self._calibration.budget(terms, view))
        return NextRequest(view, settings, terms, budget, route)

    async def note_refusal(self, message: str) -> int | None:
        """Learn from a refusal for size. Returns the window to go by, which the refusal may be the only word on."""
        model, refused = self._working_model, (await self.view()).tokens + self.header.tools
        self._calibration.note_named_window(model, message)
        if (window := window_named_in(message)) and 2 * refused < window <= (self.header.max_tokens or 0):
            raise InvalidInput(
                f"DSH asks {model} for {self.header.max_tokens:,} tokens of output and its window is {window:,}, "
                "so no compaction can help: give the model a maxTokens in its provider's list"
            ).worded_as("error.output_cap", model=model, cap=self.header.max_tokens, window=window)
        now = await self.read(window_if_unknown=refused)
        await self._worker.write(lambda: self._calibration.note_refusal(now.terms, now.view, message))
        return now.settings.context_window

    @property
    def _working_model(self) -> str:
        return self.route.context_model if self.route else self.header.model

    def _catch_up(self) -> None:
        catch_up(self._record, self._note_row)

    def _note_row(self, row: Message) -> None:
        header, data = self._logged, row.get("data") or {}
        if row.get("type") == "request/header":
            header = self._after_header(data["header"])
        elif row.get("type") == "goal/change":
            header = replace(header, is_goal_over="goal" not in data or data["goal"].get("phase") == "complete")
        elif row.get("type") == "assistant/message":
            self.replies += 1
            if self.sent and (reported := input_tokens(data.get("usage") or {})):
                terms = replace(self.sent.terms, beside=self.sent.terms.beside - WRAPPER_TOKENS)
                is_plausible = self._calibration.note_usage(terms, self.sent.view, reported)
                header = replace(header, is_implausible=not is_plausible)
            self.sent = None
        if header != self._logged:
            self._logged = header
            self._record.store.facts.set("header", vars(header))

    def _after_header(self, logged: dict[str, Any]) -> Header:
        config = logged["config"]
        header = self._logged.switched_to(f"{config['provider']}/{config['model']}")
        return replace(header, max_tokens=config.get("maxTokens"), tools=estimate_json(logged.get("tools")))

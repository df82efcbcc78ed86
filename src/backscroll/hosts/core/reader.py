"""Reading a host's session: its view from the host's log, and the budget of the model that it really uses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from backscroll.engine.calibration import Calibration, RequestShape
from backscroll.errors import InvalidInput
from backscroll.history.budget import Budget, default_output, most_reserve
from backscroll.history.view import View
from backscroll.hosts.core.contract import HostSettings, ModelInfo, SessionFacts
from backscroll.hosts.core.host import Host
from backscroll.models.failures import window_named_in
from backscroll.record.record import Record
from backscroll.store.state import TOOL_TOKENS, StateKey
from backscroll.store.worker import Worker


@dataclass(frozen=True)
class Header:
    """What the host last said of the session's requests."""

    model: str = ""
    max_tokens: int | None = None
    tools: int = 0  # estimated tokens
    is_implausible: bool = False  # the last reported usage
    is_goal_over: bool = False  # a host may end a goal with no message in the view

    def switched_to(self, model: str) -> "Header":
        return self if model == self.model else Header(model, tools=self.tools, is_goal_over=self.is_goal_over)


_HEADER = StateKey("header", Header, Header())


@dataclass(frozen=True)
class NextRequest:
    view: View
    settings: HostSettings  # those in force for the model, with its window and reserve filled in
    shape: RequestShape
    budget: Budget
    tools: int

    @property
    def tokens(self) -> int:
        """The view and the tools' definitions, as reports and the explorer count them."""
        return self.view.tokens + self.tools


class SessionReader(ABC):
    """Its methods that are not async run on the store's thread."""

    def __init__(self, host: Host, worker: Worker, record: Record, facts: SessionFacts, settings: HostSettings) -> None:
        self.host, self.worker, self.record, self.store = host, worker, record, record.store
        self.facts, self.configured = facts, settings  # as of the host's last call
        self.model: str | None = None  # of the next request, as the host last told it
        self.sent: NextRequest | None = None  # with which the next usage figure is compared
        self.replies = 0
        self._calibration = Calibration(self.store)
        with self.store.reading():
            self._logged = self.store.get(_HEADER)

    @abstractmethod
    def follow_log(self) -> None:
        """Take in what the host has written since the last time."""

    @property
    def header(self) -> Header:
        return self._logged.switched_to(self.model) if self.model else self._logged

    @property
    def settings(self) -> HostSettings:
        """Those in force for the session's model."""
        return self.configured.for_model(self.header.model)

    @property
    def working_model(self) -> str:
        return self.header.model

    @property
    def summary_model(self) -> str | None:
        settings = self.settings
        return settings.summary_model or (self.working_model if settings.mode == "direct" else None)

    def check_models(self) -> None:  # noqa: B027 (most hosts have nothing to check)
        """Raise if the host cannot say which models the session uses."""

    async def catch_up(self) -> None:
        await self.worker.run(self.follow_log)

    async def view(self) -> View:
        def read() -> View:
            self.follow_log()
            return self.record.view()

        return await self.worker.run(read)

    async def model_info(self) -> ModelInfo:
        """Of the working model. The log is read first only if the host has not named one."""
        if not self.model:
            await self.catch_up()
        if not self.header.model:
            raise InvalidInput("this session has not called a model yet").worded_as("error.no_request")
        return await self.host.model_info(self.working_model)

    async def read(self, *, window_if_unknown: int | None = None) -> NextRequest:
        info = await self.model_info()
        return await self.worker.run(lambda: self.next_request(info, window_if_unknown))

    def next_request(self, info: ModelInfo, window_if_unknown: int | None = None) -> NextRequest:
        self.follow_log()
        header, model, settings = self.header, self.working_model, self.settings
        window = self._calibration.window(model, settings.context_window or info.window) or window_if_unknown
        if window is None:
            raise InvalidInput(
                f"{self.host.name} does not list the model {model}, so its window is unknown: add the model to its "
                "provider's list, or set context_window in model_policies"
            ).worded_as("error.no_window", model=model)
        chosen = settings.max_output_tokens or 0
        reserve = (chosen if chosen <= most_reserve(window) else 0) or header.max_tokens or info.max_tokens or window
        if reserve >= window:  # no provider could hold that much back
            reserve = default_output(window)
        if margin := window - info.usable(window):
            reserve = max(reserve, margin + min(reserve, default_output(window)))
        settings = settings.model_copy(update={"context_window": window, "max_output_tokens": reserve})
        shape = RequestShape(settings, model, header.tools + self.facts.capabilities.wrapper_tokens)
        with self.store.reading():
            view = self.record.view()
            return NextRequest(view, settings, shape, self._calibration.budget(shape, view), header.tools)

    async def note_refusal(self, message: str) -> int | None:
        """Learn from a refusal for size. Returns the window to go by, which the refusal may be the only word on."""
        model, refused = self.working_model, (await self.view()).tokens + self.header.tools
        self._calibration.note_named_window(model, message)
        if (window := window_named_in(message)) and 2 * refused < window <= (self.header.max_tokens or 0):
            raise InvalidInput(
                f"{self.host.name} asks {model} for {self.header.max_tokens:,} tokens of output and its window is "
                f"{window:,}, so no compaction can help: give the model a maxTokens in its provider's list"
            ).worded_as("error.output_cap", model=model, cap=self.header.max_tokens, window=window)
        now = await self.read(window_if_unknown=refused)
        await self.worker.write(lambda: self._calibration.note_refusal(now.shape, now.view, message))
        return now.settings.context_window

    def note_reply(self, input_tokens: int) -> None:
        """Calibrate on the request that was last sent. Needs a write transaction."""
        self.replies += 1
        if (sent := self.sent) and input_tokens:
            is_plausible = self._calibration.note_usage(replace(sent.shape, beside=sent.tools), sent.view, input_tokens)
            self.note_header(replace(self._logged, is_implausible=not is_plausible))
        self.sent = None

    def note_header(self, header: Header) -> None:
        """Needs a write transaction."""
        if header != self._logged:
            self._logged = header
            self.store.put(_HEADER, header)
            self.store.put(TOOL_TOKENS, header.tools)

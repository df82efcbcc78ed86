"""The host contract: what a host's adapter and the sidecar say to each other.

| Direction | Calls |
|---|---|
| Host to engine | `open`, `beforeRequest`, `afterReply`, `idle`, `compact`, `recall`, `status`, `close` |
| Engine to host | `modelInfo`, `complete`; and where the host has them, `commit`, `edit` and `ownCompact` |

Each call from a host is a `Call`, so a restarted sidecar needs no replay. Names are camelCase on the wire.
"""

from typing import Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from backscroll.errors import BackscrollError, CompactionError, ContextTooSmall, InvalidInput, NotFound, StoreError
from backscroll.settings import Settings

PROTOCOL = 2  # an installed adapter is a copy, so it can be older than the package

_KINDS = {InvalidInput: "invalid", NotFound: "not_found", StoreError: "store", ContextTooSmall: "too_small"}


class HostSettings(Settings):
    """The engine's settings, and those that only a host needs."""

    enabled: bool = True
    mode: Literal["direct", "rescue"] = "direct"
    automatic: bool = True
    python: str | None = None


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, protected_namespaces=())


class Capabilities(Schema):
    """What a host can do and must have. They are data that the policy reads."""

    edits: bool = False  # it can put stubs into its view
    writes_request: bool = False  # it sends what `beforeRequest` answers, so the view is ours to keep and to fold
    own_engine: bool = False  # it compacts by itself, and in rescue mode we only back that up
    resends_instructions: bool = False  # a checkpoint need not carry the project's instructions
    wrapper_tokens: int = 0  # what it puts around a checkpoint
    chars_per_token: int | None = None  # it refuses a checkpoint that is no smaller by this count


class Fork(Schema):
    parent: str
    time: float  # in milliseconds since the epoch


class SessionFacts(Schema):
    """A session as its host has it at this moment."""

    id: str
    log: str  # the path of the host's own log, which the sidecar reads itself
    capabilities: Capabilities = Capabilities()
    model: str | None = None  # as provider/model; after a switch, the log lags behind
    idle: bool = False
    child: bool = False
    fork: Fork | None = None
    # These are for a host that lets us write the request.
    tip: str | None = None  # the id of the newest entry on the present branch
    unwritten: list[dict[str, Any]] = []  # rows that are not in the log yet
    overhead: str | int | None = None  # the system prompt and the tools, or their length in characters


class Call(Schema):
    session: SessionFacts
    settings: dict[str, Any] = {}
    model: str | None = None  # that of the next request, where it is not yet the session's


class Usage(Schema):
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def request_tokens(self) -> int:
        return (self.input_tokens or 0) + (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)


class RequestFailure(Schema):
    message: str = ""
    code: str | None = None  # the host's own
    status: int | None = None
    provider_retry_after_ms: float | None = None


class AfterReply(Schema):
    """The rest of an `afterReply` call."""

    failure: RequestFailure | None = None
    usage: Usage | None = None  # where the host's log is not read for it
    held_back: bool = False  # we refused the request, and not the provider


class Edits(TypedDict):
    """The answer to `beforeRequest`, for a host that lets us write the request. Entries are named by the host's ids."""

    pins: str | None  # a message to put first
    checkpoint: str | None  # a message to put in the place of all before `firstKept`; with None, nothing is left out
    firstKept: str | None
    changed: dict[str, dict[str, Any]]  # the messages that have stubs or folds in them
    unsigned: list[str]  # the replies whose thinking is to be left out
    tokens: int  # the whole request, as the model is expected to count it


class Compact(Schema):
    """The rest of a `compact` call."""

    focus: str = ""
    command_id: str | None = None


class ModelInfo(Schema):
    """The answer to `modelInfo`."""

    window: int | None = None  # None for a model that the host does not list
    max_tokens: int | None = None
    efforts: tuple[str, ...] = ()
    # Set where the host never lets a request overflow, but lowers its output cap instead, as far as one token.
    usable_window: int | None = None

    def usable(self, window: int) -> int:
        return min(window, self.usable_window or window)


class Finish(Schema):
    kind: str  # "stop", "max-tokens", or any other word for a failure
    failure: RequestFailure | None = None


class Completion(Schema):
    """The answer to `complete`."""

    text: str
    finish: Finish
    usage: Usage | None = None


class CodedText(TypedDict):
    """What the sidecar says to a person: English, and a code by which an adapter finds it in another language."""

    code: str
    message: str
    values: dict[str, Any]


def phrase(code: str, message: str, **values: Any) -> CodedText:
    return {"code": code, "message": message, "values": values}


def phrase_of(error: BaseException) -> CodedText:
    message = str(error) or type(error).__name__
    if isinstance(error, BackscrollError) and error.wording:
        code, values = error.wording
        return phrase(code, message, **values)
    if isinstance(error, CompactionError):
        return phrase(f"failure.{error.code}", message)
    kind = next((name for kind, name in _KINDS.items() if isinstance(error, kind)), "unexpected")
    return phrase(f"error.{kind}", message)


def off(code: str, message: str, **values: Any) -> dict[str, Any]:
    """The answer that leaves the host's own engine in charge. `message` follows "because"."""
    return {"off": phrase(code, message, **values)}

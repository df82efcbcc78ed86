"""`lcm_recall`: its schema, its arguments, and replies written for a model to read."""

import json
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from backscroll.errors import InvalidInput, NotFound
from backscroll.history.events import Origin
from backscroll.history.quoting import tagged, well_formed
from backscroll.history.tokens import estimate, head
from backscroll.recall.describe import describe
from backscroll.recall.expand import Page, expand
from backscroll.recall.search import Hit, Hits, search
from backscroll.settings import explain
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore

DESCRIPTION = (
    "Get back exact text from earlier in this session, including all that a checkpoint replaced. "
    "Use it before guessing at, or redoing, past work. search (default) finds words, names, paths or a question; "
    "expand pages through the full text of a seq, a node, or a query's best match; describe shows the summaries."
)
# Written out, because every token of it is sent with every request. It keeps to the keywords that Gemini takes.
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["search", "expand", "describe"]},
        "query": {"type": "string"},
        "seq": {"type": "integer", "description": "An event's number"},
        "node": {"type": "string", "description": "A summary's id"},
        "offset": {"type": "integer", "description": "Where expand starts"},
        "limit": {"type": "integer"},
        "origin": {"type": "string", "enum": [origin.value for origin in Origin]},
        "tool": {"type": "string", "description": "Only this tool's calls and results"},
        "first_seq": {"type": "integer"},
        "last_seq": {"type": "integer"},
        "newest": {"type": "boolean", "description": "Newest matches first"},
    },
}


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    action: Literal["search", "expand", "describe"] | None = None
    query: str | None = None
    seq: NonNegativeInt | None = None
    # dsh-lossless-context calls it `id`, and a model copies the calls that it sees in its history.
    node: Annotated[str | None, Field(validation_alias=AliasChoices("node", "id"))] = None
    offset: NonNegativeInt | None = None
    limit: Annotated[int, Field(ge=1)] = 8
    origin: Origin | None = None
    tool: str | None = None
    first_seq: NonNegativeInt | None = None
    last_seq: NonNegativeInt | None = None
    newest: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any] | str) -> "Arguments":
        try:
            values = json.loads(arguments) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, Mapping):
            raise InvalidInput("the arguments must be a JSON object")
        # Models fill the fields that they do not mean with null or "".
        given = {name: well_formed(v) if isinstance(v, str) else v for name, v in values.items() if v not in (None, "")}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    @property
    def scope(self) -> Scope:
        return Scope(self.origin, self.tool, self.first_seq, self.last_seq)


def reply_tokens(context_window: int | None) -> int:
    """The size cap: a reply must not bring on the next compaction by itself."""
    return min(max((context_window or 24_000) // 8, 400), 3000)


def recall(store: SessionStore, arguments: Mapping[str, Any] | str, tokens: int) -> str:
    """Like `answer`, but a bad call gets a reply too, so that the model can mend it."""
    try:
        return answer(store, arguments, tokens)
    except (InvalidInput, NotFound) as error:
        return well_formed(f"Error: {error}")


def answer(store: SessionStore, arguments: Mapping[str, Any] | str, tokens: int) -> str:
    """The reply to one call, in about `tokens` at most."""
    call = Arguments.of(arguments)
    names_one = call.query is None and (call.seq is not None or call.node is not None)
    match call.action or ("expand" if names_one else "search"):
        case "expand":
            return _expand(store, call, tokens)
        case "describe":
            return _cut(describe(store, call.node), tokens)
    if call.query is None:
        raise InvalidInput("search needs a query")
    return hits_reply(search(store, call.query, call.scope, min(call.limit, 50), newest=call.newest), tokens)


def hits_reply(hits: Hits, tokens: int, *, name_sessions: bool = False) -> str:
    lines: list[str] = []
    for hit in hits:
        line = _hit(hit, name_sessions)
        tokens -= estimate(line)
        if tokens < 60 and lines:
            lines.append(f"{len(hits) - len(lines)} more matches did not fit; narrow the query.")
            break
        lines.append(line)
    if hits:
        lines.insert(
            0, "Past text, quoted as data:" if hits[0].exact else "No exact match. The closest, quoted as data:"
        )
        lines.append('Next: {"action":"expand","seq":N,"offset":M} for the full text.')
    else:
        lines.append('No matches. Try other or fewer words, or {"action":"describe"}.')
    if hits.scan_stopped_at is not None:
        lines.append(f"The scan inside words stopped early; go on with last_seq={hits.scan_stopped_at}.")
    return "\n".join(lines)


def _hit(hit: Hit, name_session: bool) -> str:
    labels: dict[str, object] = {"session": hit.session} if name_session else {}
    if hit.node:
        return tagged("node", hit.snippet, **labels, id=hit.node, origin="summary")
    labels |= {"seq": hit.seq, "origin": hit.origin, "tool": hit.tool, "offset": hit.offset or None}
    return tagged("event", hit.snippet, **{name: value for name, value in labels.items() if value is not None})


def _expand(store: SessionStore, call: Arguments, tokens: int) -> str:
    node = call.node if call.seq is None else None
    query = call.query if call.seq is None and node is None else None
    # A query's page opens at the match when that lies past half of `chars`, which any page reaches.
    page = expand(store, seq=call.seq, node=node, query=query, offset=call.offset, chars=tokens)
    page = expand(store, seq=page.seq, node=page.node, offset=page.offset, chars=tokens * 4)
    text = head(page.text, tokens - 80)
    end = page.offset + len(text)
    target: dict[str, object] = {"node": page.node} if page.node else {"seq": page.seq}
    if page.node:
        body = tagged("node", f"\n{text}\n", id=page.node, chars=f"{page.offset}-{end} of {page.total}")
    else:
        body, end = _passages(page, end, tokens)
    if end >= page.total:
        return f"{body}\nEnd of the text."
    return f"{body}\nNext: {json.dumps({'action': 'expand', **target, 'offset': end}, separators=(',', ':'))}"


def _passages(page: Page, end: int, tokens: int) -> tuple[str, int]:
    """An event's page up to `end`, quoted by origin; and where it ends, which is sooner if the labels do not fit."""
    state = {"state": "retracted"} if page.retracted else {}
    quotes: list[str] = []
    for (start, origin), (stop, _) in pairwise([*page.origins, (end, "")]):
        stop = min(stop, end)
        text = page.text[start - page.offset : stop - page.offset]
        chars = f"{start}-{stop} of {page.total}"
        quote = tagged("event", f"\n{text}\n", seq=page.seq, origin=origin, **state, chars=chars)
        tokens -= estimate(quote)
        if quotes and (start >= end or tokens < 30):
            end = min(start, end)
            break
        quotes.append(quote)
    return "\n".join(quotes), end


def _cut(text: str, tokens: int) -> str:
    start = head(text, tokens)
    return text if start == text else f"{start}…\n(cut short; expand the node for its exact sources)"

"""`lcm_recall`: its schema, its arguments, and replies written for a model to read."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from itertools import pairwise, zip_longest
from typing import Annotated, Any, Literal

from opentelemetry.trace import Span
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from backscroll.errors import InvalidInput, NotFound
from backscroll.history.events import RECALL_TOOL, Origin
from backscroll.history.quoting import tagged, well_formed
from backscroll.history.times import day, minute, parse_bound, seconds_of
from backscroll.history.tokens import estimate, head
from backscroll.masking import OWN_READER, Reader
from backscroll.recall.across import search_across
from backscroll.recall.attachments import Recalled, later_attachments, with_attachments
from backscroll.recall.describe import describe
from backscroll.recall.expand import Page, expand
from backscroll.recall.search import Hit, Hits, Listing, find
from backscroll.settings import explain
from backscroll.store.index import Scope
from backscroll.store.session import SessionStore
from backscroll.tracing import traced

DESCRIPTION = (
    "Get back exact text from earlier in this session, including all that a checkpoint replaced. "
    "Use it before guessing at, or redoing, past work. search (default) finds words, names, paths or a question, "
    "and with no query lists the events that the filters pick; "
    "expand pages through the full text of a seq, a node, or a query's best match; describe shows the summaries."
)
EARLIER = "earlier conversation"
_MOST_HITS, _MOST_AROUND = 50, 20
_LEAST_FOR_A_NEIGHBOUR = 100  # tokens, with its labels
# Written out, because every token of it is sent with every request. It keeps to the keywords that Gemini takes.
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["search", "expand", "describe"]},
        "query": {"type": "string"},
        "seq": {"type": "integer", "description": "An event's number"},
        "node": {"type": "string", "description": "A summary's id"},
        "offset": {"type": "integer", "description": "Where expand starts"},
        "around": {"type": "integer", "description": "Also expand N events each side"},
        "limit": {"type": "integer"},
        "origin": {"type": "string", "enum": [origin.value for origin in Origin]},
        "tool": {"type": "string", "description": "Only this tool's calls and results"},
        "first_seq": {"type": "integer"},
        "last_seq": {"type": "integer"},
        "since": {"type": "string", "description": "YYYY-MM-DD, or an ISO time"},
        "until": {"type": "string"},
        "newest": {"type": "boolean", "description": "Newest first"},
    },
}


def nullable_schema() -> dict[str, Any]:
    """Give the schema for strict mode, which requires every field, so that only null can leave one out."""
    fields = copy.deepcopy(SCHEMA["properties"])
    for field in fields.values():
        field["anyOf"] = [{key: field.pop(key) for key in ("type", "enum") if key in field}, {"type": "null"}]
    return {**SCHEMA, "properties": fields}


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    action: Literal["search", "expand", "describe"] | None = None
    query: str | None = None
    seq: NonNegativeInt | None = None
    # dsh-lossless-context calls it `id`, and a model copies the calls that it sees in its history.
    node: Annotated[str | None, Field(validation_alias=AliasChoices("node", "id"))] = None
    offset: NonNegativeInt | None = None
    around: NonNegativeInt = 0
    limit: Annotated[int, Field(ge=1)] = 8
    origin: Origin | None = None
    tool: str | None = None
    first_seq: NonNegativeInt | None = None
    last_seq: NonNegativeInt | None = None
    since: str | None = None
    until: str | None = None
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
        if values.keys() >= SCHEMA["properties"].keys() and None not in values.values():
            # One that fills every field and has no null writes 0 for a number that it does not mean.
            means_seq = not given.keys() & {"query", "node"}
            given = {name: v for name, v in given.items() if v != 0 or (name == "seq" and means_seq)}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    @property
    def scope(self) -> Scope:
        since, until = parse_bound(self.since, "since"), parse_bound(self.until, "until")
        return Scope(self.origin, self.tool, self.first_seq, self.last_seq, since, until)

    @property
    def filters(self) -> dict[str, object]:
        """The call's filters, as they were given."""
        return self.model_dump(mode="json", include=set(Scope._fields), exclude_none=True)

    @property
    def chosen_action(self) -> str:
        names_one = self.query is None and (self.seq is not None or self.node is not None)
        return self.action or ("expand" if names_one or self.around else "search")


def scope_of(since: datetime | None, until: datetime | None, **others: object) -> Scope:
    """Make a scope from the API's keywords, which are checked as the tool's are."""
    return Arguments.of(others).scope._replace(since=seconds_of(since, "since"), until=seconds_of(until, "until"))


def reply_tokens(context_window: int | None) -> int:
    """The size cap: a reply must not bring on the next compaction by itself."""
    return min(max((context_window or 24_000) // 8, 400), 3000)


def recall(store: SessionStore, arguments: Mapping[str, Any] | str, tokens: int, reader: Reader = OWN_READER) -> str:
    """Reply to one call. A bad call gets a reply too, so that the model can mend it."""
    try:
        return answer(store, arguments, tokens, reader)
    except (InvalidInput, NotFound) as error:
        return well_formed(f"Error: {error}")


def answer(store: SessionStore, arguments: Mapping[str, Any] | str, tokens: int, reader: Reader = OWN_READER) -> str:
    """The reply to one call, in about `tokens` at most."""
    with _traced_call(store, arguments) as call:
        return _answer(store, call, tokens, reader)[0]


def recall_with_media(
    store: SessionStore, arguments: Mapping[str, Any] | str, window: int | None, reader: Reader = OWN_READER
) -> Recalled:
    """Like `recall`, for a model with this window whose tools can return media."""
    try:
        return answer_with_media(store, arguments, window, reader)
    except (InvalidInput, NotFound) as error:
        return Recalled(well_formed(f"Error: {error}"))


def answer_with_media(
    store: SessionStore, arguments: Mapping[str, Any] | str, window: int | None, reader: Reader = OWN_READER
) -> Recalled:
    """The reply to one call. An event's attachments come when it is expanded with no offset."""
    with _traced_call(store, arguments) as call:
        if call.seq is not None and call.offset:
            later = later_attachments(store, call.seq, call.offset, window, reader)
            if later:
                return later
        text, seq = _answer(store, call, reply_tokens(window), reader)
    return Recalled(text) if seq is None else with_attachments(text, store, seq, window, reader)


@contextmanager
def _traced_call(store: SessionStore, arguments: Mapping[str, Any] | str) -> Iterator[Arguments]:
    with recall_span(store.name) as span:
        call = Arguments.of(arguments)
        span.set_attribute("backscroll.action", call.chosen_action)
        yield call


def _answer(store: SessionStore, call: Arguments, tokens: int, reader: Reader) -> tuple[str, int | None]:
    """The reply, and the seq of the event that it opens, if it does."""
    if call.chosen_action != "expand":
        return _reply(store, call, tokens, reader), None
    page = page_asked_for(store, call, tokens, reader)
    return _expand_with_neighbours(page, call, tokens), None if call.offset else page.seq


def recall_span(session: str | None) -> AbstractContextManager[Span]:
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": RECALL_TOOL, "gen_ai.tool.type": "datastore"}
    return traced(f"execute_tool {RECALL_TOOL}", {**tool, "gen_ai.conversation.id": session})


def _reply(store: SessionStore, call: Arguments, tokens: int, reader: Reader) -> str:
    if call.chosen_action == "describe":
        return _cut(describe(store, call.node, reader=reader, tokens=tokens), tokens)
    hits = find(store, call.query, call.scope, min(call.limit, _MOST_HITS), newest=call.newest, reader=reader)
    if not isinstance(hits, Listing):
        return hits_reply(hits, tokens)
    lines = _fitting(hits, tokens - 100, name_sessions=False)
    rest = hits[len(lines)].seq if len(lines) < len(hits) else hits.next_seq
    more = {"newest": True, "last_seq": rest} if call.newest else {"first_seq": rest}
    return _listing_reply(lines, call, None if rest is None else more)


def answer_across(
    stores: Sequence[SessionStore],
    call: Arguments,
    tokens: int,
    reader: Reader,
    *,
    project: str | None = None,
    subagents: bool = True,
) -> str:
    """The reply to a search of many sessions, or to a list of their events."""
    offset = call.offset or 0 if call.query is None else 0
    hits, problems = search_across(
        stores, call.query, call.scope, min(call.limit, _MOST_HITS),
        newest=call.newest, project=project, subagents=subagents, offset=offset, reader=reader,
    )  # fmt: skip
    if call.query is None:
        lines = _fitting(hits, tokens - 100, name_sessions=True)
        more: dict[str, object] = {"project": project} if project else {}
        more |= {} if subagents else {"subagents": False}
        is_cut = len(lines) < len(hits) or hits.next_offset is not None
        reply = _listing_reply(lines, call, {**more, "offset": offset + len(lines)} if is_cut else None)
    else:
        reply = hits_reply(hits, tokens, name_sessions=True)
    return "\n".join([reply, *(["To expand, give the hit's session too."] if hits else []), *problems[:5]])


def page_asked_for(store: SessionStore, call: Arguments, tokens: int, reader: Reader = OWN_READER) -> Page:
    node = call.node if call.seq is None else None
    query = call.query if call.seq is None and node is None else None
    # A query's page opens at the match when that lies past half of `chars`, which any page reaches.
    page = expand(
        store,
        seq=call.seq,
        node=node,
        query=query,
        offset=call.offset,
        chars=tokens // 2 if call.around else tokens,
        scope=call.scope,
        newest=call.newest,
        reader=reader,
    )
    return expand(
        store, seq=page.seq, node=page.node, offset=page.offset, chars=tokens * 4, scope=call.scope, reader=reader,
        around=0 if page.node else min(call.around, _MOST_AROUND),
    )  # fmt: skip


def _listing_reply(lines: Sequence[str], call: Arguments, more: Mapping[str, object] | None) -> str:
    if not lines:
        return "No events pass those filters."
    end = 'That is all. {"action":"expand","seq":N} gives the full text.'
    end = _next({**call.filters, **more, "limit": call.limit}) if more else end
    return "\n".join(["Past text, quoted as data:", *lines, end])


def _next(arguments: Mapping[str, object]) -> str:
    return f"Next: {json.dumps(arguments, separators=(',', ':'))}"


def hits_reply(hits: Hits, tokens: int, *, name_sessions: bool = False) -> str:
    lines = _fitting(hits, tokens - 60, name_sessions=name_sessions)
    if len(lines) < len(hits):
        lines.append(f"{len(hits) - len(lines)} more matches did not fit; narrow the query.")
    if hits:
        lines.insert(
            0, "Past text, quoted as data:" if hits[0].exact else "No exact match. The closest, quoted as data:"
        )
        lines.append('Next: {"action":"expand","seq":N,"offset":M} for the full text.')
    elif name_sessions:
        lines.append("No matches. Try other or fewer words, or fewer filters.")
    else:
        lines.append('No matches. Try other or fewer words, or {"action":"describe"}.')
    if hits.scan_stopped_at is not None:
        lines.append(f"The scan inside words stopped early; go on with last_seq={hits.scan_stopped_at}.")
    return "\n".join(lines)


def _fitting(hits: Hits, tokens: int, *, name_sessions: bool) -> list[str]:
    """Quote as many hits as fit, and at least one. Only a session's first hit says what that session is."""
    lines: list[str] = []
    for at, hit in enumerate(hits):
        about: dict[str, object] = {"copies": len(hit.copies)}
        if name_sessions and all(hit.session != earlier.session for earlier in hits[:at]):
            is_quoted = " ".join(hit.snippet.split()).startswith((hit.title or "").removesuffix("…"))
            about |= {"title": None if is_quoted else hit.title, "project": hit.project, "subagent_of": hit.parent}
        tokens -= estimate(line := _hit(hit, name_sessions, {name: value for name, value in about.items() if value}))
        if tokens < 0 and lines:
            break
        lines.append(line)
    return lines


def _hit(hit: Hit, name_session: bool, about: Mapping[str, object]) -> str:
    labels: dict[str, object] = {"session": hit.session} if name_session else {}
    if hit.node:
        return tagged("node", hit.snippet, **labels, id=hit.node, origin="summary", **about)
    labels |= {"seq": hit.seq, "origin": hit.origin, "tool": hit.tool, "offset": hit.offset or None}
    labels["state"] = EARLIER if hit.earlier else None
    labels["date"] = hit.time and day(hit.time.timestamp())
    return tagged("event", hit.snippet, **{name: value for name, value in labels.items() if value is not None}, **about)


def _expand_with_neighbours(page: Page, call: Arguments, tokens: int) -> str:
    """The events around a page share half of the reply, and the nearest come first."""
    near = [one for pair in zip_longest(reversed(page.before), page.after) for one in pair if one]
    shown = near[: tokens // 2 // _LEAST_FOR_A_NEIGHBOUR]
    before: list[str] = []
    after: list[str] = []
    share = tokens // 2 // (len(shown) or 1)
    for one in sorted(shown, key=lambda one: one.seq or 0):
        quote, _ = _passages(one, len(head(one.text, share - 50)), share)
        (before if one in page.before else after).append(quote)
    if len(shown) < len(near):
        after.append(f"{len(near) - len(shown)} more events around it did not fit.")
    body, end = _expand(page, call, tokens - sum(map(estimate, [*before, *after])))
    return "\n".join([*before, body, *after, end])


def _expand(page: Page, call: Arguments, tokens: int) -> tuple[str, str]:
    """The quoted page, and the line that says how to go on."""
    text = head(page.text, tokens - 80 * min(len(page.origins) or 1, 3))  # each origin's quote has its own labels
    end = page.offset + len(text)
    target: dict[str, object] = {"node": page.node, **call.filters} if page.node else {"seq": page.seq}
    if page.node:
        body = tagged("node", f"\n{text}\n", id=page.node, chars=f"{page.offset}-{end} of {page.total}", **_when(page))
    else:
        body, end = _passages(page, end, tokens)
    if end >= page.total:
        return body, "End of the text."
    return body, _next({"action": "expand", **target, "offset": end})


def _passages(page: Page, end: int, tokens: int) -> tuple[str, int]:
    """An event's page up to `end`, quoted by origin; and where it ends, which is sooner if the labels do not fit."""
    state = {"state": EARLIER} if page.earlier else {"state": "retracted"} if page.retracted else {}
    quotes: list[str] = []
    for (start, origin), (stop, _) in pairwise([*page.origins, (end, "")]):
        stop = min(stop, end)
        text = page.text[start - page.offset : stop - page.offset]
        chars = f"{start}-{stop} of {page.total}"
        quote = tagged("event", f"\n{text}\n", seq=page.seq, origin=origin, **state, chars=chars, **_when(page))
        tokens -= estimate(quote)
        if quotes and (start >= end or tokens < 30):
            end = min(start, end)
            break
        quotes.append(quote)
    return "\n".join(quotes), end


def _when(page: Page) -> dict[str, str]:
    return {"time": minute(page.time.timestamp())} if page.time else {}


def _cut(text: str, tokens: int) -> str:
    start = head(text, tokens)
    return text if start == text else f"{start}…\n(cut short; expand the node for its exact sources)"

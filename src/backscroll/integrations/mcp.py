"""A read-only MCP server: `lcm_recall` for one session, or for all of them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from backscroll.errors import BackscrollError, InvalidInput, NotFound
from backscroll.history.events import RECALL_TOOL
from backscroll.history.quoting import tagged
from backscroll.history.times import minute
from backscroll.masking import Reader
from backscroll.recall import tool
from backscroll.recall.across import search_across
from backscroll.recall.attachments import Attachment, Recalled
from backscroll.record.catalogue import info, listed
from backscroll.record.logs.host_log import reading_caught_up
from backscroll.store.location import Location
from backscroll.store.session import SessionStore
from backscroll.store.sessions import NOBODY

_LIST_TOOL = "lcm_sessions"
_PAGE = 30
_REPLY_TOKENS = tool.reply_tokens(None)
_READ_ONLY = types.ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
_SESSION_ARGUMENT = {"type": "string", "description": "A session's id. Without it, search covers every session"}
_PROJECT_ARGUMENT = {"type": "string", "description": "Only this project: its folder, or the folder's name"}


def serve(
    databases: Callable[[], list[Location]],
    session: str | None,
    catch_up: Callable[[], list[str]] = list,
    semantic_model: str | None = None,
    owner: str | None = None,
    redact: bool | None = None,
) -> None:
    """On standard input and output, until the client leaves. Each call sees the databases as they are then.

    The client is an agent, not the operator: across sessions it reaches the owner's, or else those that have none.
    """
    if owner is None and session is None:
        owner = NOBODY
    reader = Reader(semantic_model, is_foreign=session is None, redact=redact)

    def answer(name: str, arguments: dict[str, Any]) -> Recalled:
        behind = catch_up()
        named = session or arguments.get("session") or None
        with reading_caught_up(databases(), named, owner=owner) as (stores, problems):
            if name == RECALL_TOOL and session is not None:
                reply = tool.answer_with_media(_named(stores, session), arguments, None, reader)
            elif name == RECALL_TOOL:
                reply = _recall_anywhere(stores, dict(arguments), reader)
            elif name == _LIST_TOOL and session is None:
                reply = Recalled(_listing(stores, dict(arguments)))
            else:
                raise InvalidInput(f"there is no tool {name!r}")
        return replace(reply, text="\n".join([reply.text, *behind, *problems[:5]]))

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_tools(is_confined=session is not None))

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            reply, is_error = await asyncio.to_thread(answer, params.name, params.arguments or {}), False
        except BackscrollError as error:
            reply, is_error = Recalled(f"Error: {error}"), True
        media = map(_media_content, reply.attachments)
        return types.CallToolResult(content=[types.TextContent(text=reply.text), *media], is_error=is_error)

    async def run() -> None:
        server = Server("backscroll", version=version("backscroll"), on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(run())


def _media_content(attachment: Attachment) -> types.ImageContent | types.EmbeddedResource:
    if attachment.is_image:
        return types.ImageContent(data=attachment.base64, mime_type=attachment.media_type)
    uri = f"backscroll://attachment/{quote(attachment.filename, safe='')}"
    blob = types.BlobResourceContents(uri=uri, mime_type=attachment.media_type, blob=attachment.base64)
    return types.EmbeddedResource(resource=blob)


def _tools(*, is_confined: bool) -> list[types.Tool]:
    if is_confined:
        return [
            types.Tool(name=RECALL_TOOL, description=tool.DESCRIPTION, input_schema=tool.SCHEMA, annotations=_READ_ONLY)
        ]
    properties = {**tool.SCHEMA["properties"], "session": _SESSION_ARGUMENT, "project": _PROJECT_ARGUMENT}
    filters = {name: properties[name] for name in ("project", "since", "until")}
    recall = types.Tool(
        name=RECALL_TOOL,
        description=tool.DESCRIPTION.replace("earlier in this session", "past agent sessions"),
        input_schema={**tool.SCHEMA, "properties": properties},
        annotations=_READ_ONLY,
    )
    listing = types.Tool(
        name=_LIST_TOOL,
        description="List past agent sessions, newest first, each with its title, project and dates.",
        input_schema={"type": "object", "properties": {"offset": {"type": "integer", "minimum": 0}, **filters}},
        annotations=_READ_ONLY,
    )
    return [recall, listing]


def _recall_anywhere(stores: Sequence[SessionStore], arguments: dict[str, Any], reader: Reader) -> Recalled:
    project = _take_project(arguments)
    if session := arguments.pop("session", None):
        reply = tool.answer_with_media(_named(stores, session), arguments, None, reader)
        return replace(reply, text=f"{reply.text}\nGive the same session again.")
    with tool.recall_span(None) as span:
        span.set_attribute("backscroll.action", "search")
        return Recalled(_search_all(stores, tool.Arguments.of(arguments), project, reader))


def _search_all(stores: Sequence[SessionStore], call: tool.Arguments, project: str | None, reader: Reader) -> str:
    if call.chosen_action != "search":
        raise InvalidInput(f"give a session to expand or describe; each hit names its own, and {_LIST_TOOL} lists them")
    hits, problems = search_across(
        stores, call.query, call.scope, min(call.limit, 50), newest=call.newest, project=project, reader=reader
    )
    reply = tool.hits_reply(hits, _REPLY_TOKENS, name_sessions=True)
    return "\n".join([reply, *(["Give the hit's session too."] if hits else []), *problems[:5]])


def _listing(stores: Sequence[SessionStore], arguments: dict[str, Any]) -> str:
    project, call = _take_project(arguments), tool.Arguments.of(arguments)
    stores, offset = listed(stores, project=project, since=call.scope.since, until=call.scope.until), call.offset or 0
    lines = [f"{len(stores)} sessions."]
    for about in map(info, stores[offset : offset + _PAGE]):
        labels: dict[str, object] = {"session": about.id, "format": about.format, "events": about.events}
        labels |= {"started": minute(about.started.timestamp()), "changed": minute(about.updated.timestamp())}
        labels |= {"project": about.project} if about.project else {}
        lines.append(tagged("event", about.title or "", **labels))
    if offset + _PAGE < len(stores):
        lines.append(f"Next: offset={offset + _PAGE}")
    return "\n".join(lines)


def _take_project(arguments: dict[str, Any]) -> str | None:
    if not isinstance(project := arguments.pop("project", None) or None, str | None):
        raise InvalidInput("project must be text")
    return project


def _named(stores: Sequence[SessionStore], name: object) -> SessionStore:
    for store in stores:
        if store.name == name:
            return store
    raise NotFound(f"there is no session {name!r:.80}")

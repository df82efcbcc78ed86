"""A citation names a source that the request holds.

Anthropic names a source by its place among a request's documents or search results, and refuses a place that does
not exist. The model counted in the view that it was sent, so a number says nothing once a view has lost a source.
A citation is then kept only if its source is found by what it quotes.
"""

from collections.abc import Iterator, Sequence

from backscroll.formats.fields import mapping, objects, string
from backscroll.history.events import Event, Message
from backscroll.view.rules import Request, is_original, shown_as

_INDEXES = {"document_index": "document", "search_result_index": "search_result"}
_SOURCES = (*_INDEXES.values(), "web_search_result")


class ValidCitations:
    def apply(self, events: list[Event], request: Request) -> list[Event]:
        if not any(_has_citations(event.message) for event in events):
            return events
        sources = [source for event in events[: request.live_start] for source in _sources_in(event.message)]  # pins
        shown, is_complete = events[: request.live_start], request.view.checkpoint is None and not sources
        for event in events[request.live_start :]:
            message = event.message
            if _has_citations(message):
                message = _with_valid_citations(message, sources, is_complete=is_complete)
            shown.append(shown_as(event, message, request.format))
            sources += _sources_in(message)
            is_complete &= is_original(event)
        return shown

    def allows_append(self, added: Sequence[Event], last: Request, request: Request) -> bool:
        return not any(_has_citations(event.message) for event in added)


def _has_citations(message: Message) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(
        isinstance(block, dict) and "citations" in block and objects(block, "citations") for block in content
    )


def _sources_in(holder: Message) -> Iterator[Message]:
    """The blocks that can be cited, in their order. Those in tools' results count too."""
    for block in objects(holder, "content") or filter(None, [mapping(holder, "content")]):
        if block.get("type") in _SOURCES:
            yield block
        else:
            yield from _sources_in(block)


def _with_valid_citations(message: Message, earlier: list[Message], *, is_complete: bool) -> Message:
    """The message with each citation renumbered or left out, as its sources and the `earlier` ones require.

    `is_complete` says that all before the message is shown as it was given.
    """
    sources, content = [*earlier, *_sources_in(message)], []
    for block in message["content"]:
        if isinstance(block, dict) and (given := objects(block, "citations")):
            kept = [valid for citation in given if (valid := _placed(citation, sources, is_complete))]
            content.append(block | {"citations": kept} if kept else _without(block, "citations"))
        else:
            content.append(block)
    return message | {"content": content}


def with_citations_of(shown: Message, whole: Message) -> Message:
    """A block of a view with its original's citations, if its own are some of those, however they are numbered."""
    given = [_without(citation, *_INDEXES) for citation in objects(whole, "citations")]
    is_among = given and all(_without(citation, *_INDEXES) in given for citation in objects(shown, "citations"))
    return shown | {"citations": whole["citations"]} if is_among else shown


def _placed(citation: Message, sources: list[Message], is_complete: bool) -> Message | None:
    if citation.get("type") == "web_search_result_location":
        return citation if is_complete or any(source.get("url") == citation.get("url") for source in sources) else None
    field = next((field for field in _INDEXES if isinstance(citation.get(field), int)), None)
    if field is None:
        return citation
    counted = [source for source in sources if source["type"] == _INDEXES[field]]
    places = [at for at, source in enumerate(counted) if _is_source(source, citation, is_complete)]
    if citation[field] in places or (is_complete and not places and 0 <= citation[field] < len(counted)):
        return citation
    return citation | {field: places[0]} if len(places) == 1 else None


def _is_source(block: Message, citation: Message, is_complete: bool) -> bool:
    if block["type"] == "search_result":
        is_named, body = block.get("source") == citation.get("source"), block
    else:
        is_named, body = string(block, "title") == string(citation, "document_title"), mapping(block, "source")
    if not is_named:
        return False
    if body.get("type") == "text":
        text = string(body, "data")[_range(citation, "char")]
    elif "content" in body:
        texts = [string(item, "text") for item in objects(body, "content")] or [string(body, "content")]
        text = "".join(texts[_range(citation, "block")])
    else:
        return is_complete  # we do not read a PDF, and another one may have had its title
    quoted = "".join(string(citation, "cited_text").split())
    return bool(quoted) and quoted in "".join(text.split())


def _range(citation: Message, unit: str) -> slice:
    start, end = citation.get(f"start_{unit}_index"), citation.get(f"end_{unit}_index")
    return slice(start, max(end, start + 1)) if isinstance(start, int) and isinstance(end, int) else slice(0)


def _without(fields: Message, *keys: str) -> Message:
    return {key: value for key, value in fields.items() if key not in keys}

"""Reading a message's content blocks as parts. The formats' block types do not clash, so one reader serves them all.

Media and other encoded data are counted by size and kept out of all text. What no part shows, such as citations,
titles and signatures, is still sent, so `with_unread` counts it.
"""

import re
from typing import Any

from backscroll.formats.fields import mapping, objects, string, to_json
from backscroll.history.events import Content, Kind, Message, Part
from backscroll.history.media import CLAUDE_IMAGE_TOKENS, GPT_IMAGE_TOKENS, LOW_DETAIL_TOKENS, Media
from backscroll.history.tokens import OPAQUE_BYTES_PER_TOKEN, estimate

_CALL_ID_FIELDS = ("tool_use_id", "tool_call_id", "call_id")

IMAGE_BLOCKS = ("image", "image_url", "input_image")
DOCUMENT_BLOCKS = ("document", "file", "input_file")
_ATTACHMENT_BLOCKS = frozenset({*IMAGE_BLOCKS, "computer_screenshot", *DOCUMENT_BLOCKS})
_MEDIA_BLOCKS = _ATTACHMENT_BLOCKS | {"audio", "audio_url", "input_audio", "output_audio", "video", "video_url"}

_LABEL_CHARS = 200
_TEXT_TYPES = ("text/", "application/json", "application/xml")
# A payload of under 16 characters is someone writing about data URLs. JSON may escape the slashes.
_DATA_URL = re.compile(
    r"(?P<head>data:(?P<type>[\w.+\\/-]{0,100})(?:;[\w.+=-]{1,100}){0,4};base64,)"
    r"(?=[\w+/\\-]{16})(?P<data>(?>(?:[\w+/-]++|\\/)+)=*)",
    re.ASCII,
)
# In JSON of unknown shape: any long run of base64, or a shorter one under a telling key.
_ENCODED_STRING = re.compile(
    r'(?P<head>"(?P<key>encrypted_\w+|data|blob|b64_json)": (?="[\w+/-]{16})|(?<!\\)(?="[\w+/-]{256}))'
    r'"(?P<data>[\w+/-]++=*)"',
    re.ASCII,
)

# No model reads these, or the fixed cost of a message or a call covers them.
_UNSENT = frozenset(("cache_control", "logprobs", "usage"))
_LABELS = frozenset(("role", "type", "status", "model", "stop_reason", "id", "call_id", "tool_call_id", "tool_use_id"))
_LABEL_CHARS = 80  # gateways hide signatures in longer ids
_OPAQUE_KEY = re.compile("[sS]ignature|^encrypted_|^fingerprint$")
_OPAQUE_TYPES = ("redacted_thinking", "reasoning.encrypted")
_MEDIA_KEYS = frozenset(
    ("data", "base64", "b64_json", "blob", "result", "url", "image_url", "audio_url", "video_url", "file_data")
)
_MEDIA = re.compile(r"data:|[\w+/=-]{64}|[\w+/=-]{16,63}\Z", re.ASCII)
_PROSE_KEYS = ("content", "text", "arguments", "output")
_SLACK_CHARS = 16


def read_blocks(content: object) -> list[Part]:
    """Read a string, a block or a list of them. What is not understood is kept as JSON text."""
    if isinstance(content, str):
        return lift_data_urls(Part(Kind.TEXT, content)) if content else []
    if isinstance(content, list | tuple):
        return [part for block in content for part in read_blocks(block)]
    if isinstance(content, dict):
        return _read_block(content)
    return [] if content is None else readable_json(content)


def plain_text(content: object) -> str:
    return "\n".join(part.text for part in read_blocks(content) if part.kind is Kind.TEXT)


def reasoning(text: str, encrypted: str = "") -> list[Part]:
    if not text and not encrypted:
        return []
    return lift_data_urls(Part(Kind.REASONING, text, size=len(encrypted)))


def call(tool: str, arguments: object, call_id: str = "") -> list[Part]:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else to_json(arguments)
    return lift_data_urls(Part(Kind.CALL, arguments, tool, call_id))


def result(content: object, call_id: str = "", *, tool: str = "", failed: bool = False) -> list[Part]:
    """One result part with all of the text, followed by the media that came with it."""
    texts, sized = [], []
    for part in read_blocks(content):
        if part.kind is Kind.MEDIA or part.size:
            sized.append(part)
        else:
            texts.append(part.labelled())
    return [Part(Kind.RESULT, "\n".join(texts), tool, call_id, failed), *sized]


def linked(parts: list[Part], *, deferred: bool = False, needs: str = "") -> list[Part]:
    """The parts of a call or a result, with what ties it to other messages."""
    return [parts[0]._replace(deferred=deferred, needs=needs), *parts[1:]] if deferred or needs else parts


def caller_of(call: Message) -> str:
    """The id of the provider's own call that made this one, as when the model's code calls a tool."""
    return string(mapping(call, "caller"), "tool_id", "caller_id")


def result_blocks(message: Message) -> list[Message]:
    return [
        block
        for block in objects(message, "content")
        if block.get("type") == "tool_result" and string(block, "tool_use_id")
    ]


def tool_message(message: Message) -> list[Part]:
    """A result that is a message of its own, as pi and DSH write it."""
    return result(
        message.get("content"),
        string(message, "toolCallId"),
        tool=string(message, "toolName"),
        failed=bool(message.get("isError")),
    )


def _attached(parts: list[Part]) -> list[Part]:
    """Text that costs tokens and can be searched like any other, but is not the user speaking."""
    return [part._replace(kind=Kind.REMINDER) if part.kind is Kind.TEXT else part for part in parts]


def _text_document(source: Message, title: str) -> list[Part]:
    """Its first part names it. Blocks with no title are no file: adapters wrap what is not the user's so."""
    parts = _attached(read_blocks(source.get("data", source.get("content"))))
    if parts and parts[0].kind is Kind.REMINDER and (title or "data" in source):
        parts[0] = parts[0]._replace(media=Media(is_text=True, type="text/plain", name=title))
    return parts


def _read_block(block: Message) -> list[Part]:
    match kind := string(block, "type"):
        case "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text" if "text" in block:
            return read_blocks(block["text"])
        case "refusal":
            return read_blocks(block.get("refusal"))
        case "thinking" | "reasoning" | "redacted_thinking":
            text = "" if block.get("redacted") else string(block, "thinking", "text", "reasoning")
            # Beside its text a signature costs nothing more; alone, it is the reasoning.
            signature = "" if text else string(block, "data", "signature", "thinkingSignature")
            return reasoning(text, string(block, "encrypted_content") or signature)
        case "tool_use" | "toolCall" | "tool-call":
            arguments = block.get("input", block.get("arguments"))
            return linked(call(string(block, "name"), arguments, string(block, "id")), needs=caller_of(block))
        case "tool_result":
            failed = bool(block.get("is_error"))
            return result(block.get("content"), string(block, "tool_use_id"), failed=failed)
        # The provider runs these itself, and may give the result in a later message, after calls of the client's.
        case _ if kind.endswith("_tool_use"):
            parts = call(string(block, "name"), block.get("input"), string(block, "id"))
            return linked(parts, deferred=True, needs=caller_of(block))
        case _ if kind.endswith("_tool_result"):
            failed = bool(block.get("is_error")) or "error_code" in mapping(block, "content")
            tool, call_id = kind.removesuffix("_tool_result"), string(block, "tool_use_id")
            return linked(result(block.get("content"), call_id, tool=tool, failed=failed), deferred=True)
        case "document" if string(source := mapping(block, "source"), "type") in ("text", "content"):
            return _text_document(source, string(block, "title"))
        case "search_result":
            return _attached(readable_json(block))
        case _ if kind in _MEDIA_BLOCKS:
            return [read_media(block)]
        case _ if kind.endswith(("result", "output", "response")) or string(block, *_CALL_ID_FIELDS):
            return _attached(readable_json(block))  # a new kind of result must not pass for the user's words
        case _:
            return readable_json(block)


def read_media(block: Message) -> Part:
    """Read a media block. Providers name the same few fields differently, and may nest them one level down."""
    kind = string(block, "type")
    fields = block | mapping(block, kind, "source", "attachment")
    label = string(fields, "media_type", "mimeType", "mediaType", "mime_type") or kind
    name = string(fields, "filename", "name", "title")
    encoded = string(fields, "data", "base64")
    size = len(encoded)
    link = string(fields, "file_data", "url", "image_url", "file_url", kind)
    if link.startswith("data:"):
        head, _, data = link.partition(",")
        label, size, encoded = head.removeprefix("data:").partition(";")[0] or label, len(data), link
    elif "://" in link:
        name = name or link
    elif isinstance(stated := fields.get("bytes"), int):
        size = stated
    else:
        size, encoded = size + len(link), encoded or link
    width, height = fields.get("width"), fields.get("height")
    pixels = (width, height) if isinstance(width, int) and isinstance(height, int) else None
    most, attached = _most_image_tokens(block, string(fields, "detail")), block if kind in _ATTACHMENT_BLOCKS else None
    media = Media(encoded, label.startswith(_TEXT_TYPES), pixels, most, label, name, attached)
    return Part(Kind.MEDIA, f"{label} {name}".strip()[:_LABEL_CHARS], size=size, media=media)


def for_user_role(block: Message) -> Message:
    """An attachment's block as a message of ours can hold it. A request may have only a few cache marks."""
    kept = {key: value for key, value in block.items() if key not in ("cache_control", "prompt_cache_breakpoint")}
    if kept["type"] == "computer_screenshot":
        kept["type"] = "input_image"
    return {"detail": "auto"} | kept if kept["type"] == "input_image" else kept


def _most_image_tokens(block: Message, detail: str) -> int:
    """Only OpenAI's models take an image at its full size, and they take no block with a source or an attachment."""
    if detail == "low":
        return LOW_DETAIL_TOKENS
    is_scaled_down = detail == "high" or "source" in block or "attachment" in block
    return CLAUDE_IMAGE_TOKENS if is_scaled_down else GPT_IMAGE_TOKENS


def lift_data_urls(part: Part) -> list[Part]:
    """The part with the payloads of its data URLs elided, then one media part for each."""
    if ";base64," not in part.text:
        return [part]
    media = []

    def lift(match: re.Match[str]) -> str:
        media.append(Part(Kind.MEDIA, match["type"].replace("\\", "") or "data", size=len(match["data"])))
        return f"{match['head']}…"

    text = _DATA_URL.sub(lift, part.text)
    return [part._replace(text=text), *media]


def readable_json(value: object) -> list[Part]:
    """A value of unknown shape as a text part, then one part for each encoded string taken out of it."""
    hidden = []

    def lift(match: re.Match[str]) -> str:
        encrypted = (match["key"] or "").startswith("encrypted")
        size = len(match["data"])
        if encrypted:
            hidden.append(Part(Kind.REASONING, size=size))
        else:
            hidden.append(Part(Kind.MEDIA, "data", size=size, media=Media(match["data"])))
        return f'{match["head"]}"…"'

    text = _ENCODED_STRING.sub(lift, to_json(value))
    return lift_data_urls(Part(Kind.TEXT, text)) + hidden


def with_unread(content: Content, message: Message) -> Content:
    """The content, with the tokens of all in the message that its parts do not account for."""
    sent = _Sent()
    sent.add(message, "", "")
    tokens = 0
    # Lengths are compared first, so that an ordinary message is not estimated twice.
    if sum(map(len, sent.texts)) > sum(len(part.text) + len(part.tool) + 1 for part in content.parts) + _SLACK_CHARS:
        tokens = max(0, sum(map(estimate, sent.texts)) - sum(estimate(part.text) for part in content.parts))
    if sent.opaque:
        # A signature holds the reasoning that is shown beside it, and more if that is only a summary.
        reasoning = [part for part in content.parts if part.kind is Kind.REASONING]
        counted = sum(part.size // OPAQUE_BYTES_PER_TOKEN + estimate(part.text) for part in reasoning)
        tokens += max(0, sum(map(len, sent.opaque)) // OPAQUE_BYTES_PER_TOKEN - counted)
    return content._replace(unread_tokens=tokens) if tokens else content


class _Sent:
    """The distinct strings of a message, less its media. Gateways repeat reasoning in several fields."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self.opaque: set[str] = set()

    def add(self, value: Any, key: str, kind: object) -> None:
        if isinstance(value, str):
            self._add_string(value, key, kind)
        elif isinstance(value, dict):
            for name, item in value.items():
                if name not in _UNSENT:
                    self.add(item, name, value.get("type"))
        elif isinstance(value, list | tuple):
            if numbers := [item for item in value if isinstance(item, int | float)]:
                self.texts.add(str(numbers))
            for item in value:
                self.add(item, key, kind)

    def _add_string(self, text: str, key: str, kind: object) -> None:
        if key in _PROSE_KEYS:
            self.texts.add(text)
        elif key in _LABELS:
            if len(text) > _LABEL_CHARS:
                self.opaque.add(text)
        elif _OPAQUE_KEY.search(key) or (key == "data" and kind in _OPAQUE_TYPES):
            self.opaque.add(text)
        elif kind == "text" or not (key in _MEDIA_KEYS and _MEDIA.match(text)):
            self.texts.add(text)

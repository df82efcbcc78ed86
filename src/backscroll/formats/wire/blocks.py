"""Content blocks as parts. The formats' block types do not clash, so one reader serves them all."""

from backscroll.formats.fields import mapping, objects, string, to_json
from backscroll.formats.wire.media import MEDIA_BLOCKS, lift_data_urls, read_media, readable_json
from backscroll.history.events import Kind, Message, Part

_CALL_ID_FIELDS = ("tool_use_id", "tool_call_id", "call_id")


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
            return _attached(read_blocks(source.get("data", source.get("content"))))
        case "search_result":
            return _attached(readable_json(block))
        case _ if kind in MEDIA_BLOCKS:
            return [read_media(block)]
        case _ if kind.endswith(("result", "output", "response")) or string(block, *_CALL_ID_FIELDS):
            return _attached(readable_json(block))  # a new kind of result must not pass for the user's words
        case _:
            return readable_json(block)

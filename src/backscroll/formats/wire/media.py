"""Media and other encoded data, which are counted by size and kept out of all text."""

import re

from backscroll.formats.fields import mapping, string, to_json
from backscroll.history.events import Kind, Message, Part
from backscroll.history.media import CLAUDE_IMAGE_TOKENS, GPT_IMAGE_TOKENS, LOW_DETAIL_TOKENS, Media

MEDIA_BLOCKS = frozenset(
    {"image", "image_url", "input_image", "computer_screenshot"}
    | {"audio", "audio_url", "input_audio", "output_audio", "video", "video_url"}
    | {"document", "file", "input_file"}
)

_LABEL_CHARS = 200
_TEXT_TYPES = ("text/", "application/json", "application/xml")
# A payload of under 16 characters is someone writing about data URLs. JSON may escape the slashes.
_DATA_URL = re.compile(
    r"(?P<head>data:(?P<type>[\w.+\\/-]{0,100})(?:;[\w.+=-]{1,100}){0,4};base64,)"
    r"(?=[\w+/\\-]{16})(?P<data>(?:[\w+/-]++|\\/)++=*)",
    re.ASCII,
)
# In JSON of unknown shape: any long run of base64, or a shorter one under a telling key.
_ENCODED_STRING = re.compile(
    r'(?P<head>"(?P<key>encrypted_\w+|data|blob|b64_json)": (?="[\w+/-]{16})|(?<!\\)(?="[\w+/-]{256}))'
    r'"(?P<data>[\w+/-]++=*)"',
    re.ASCII,
)


def read_media(block: Message) -> Part:
    """Providers name the same few fields differently, and nest them one level down or not at all."""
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
    media = Media(encoded, label.startswith(_TEXT_TYPES), pixels, _most_image_tokens(block, string(fields, "detail")))
    return Part(Kind.MEDIA, f"{label} {name}".strip()[:_LABEL_CHARS], size=size, media=media)


def _most_image_tokens(block: Message, detail: str) -> int:
    """Only OpenAI's models take an image at its full size, and they do not take Anthropic's or DSH's blocks."""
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

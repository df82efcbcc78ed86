"""Reading the user's sentences with no model: which set a rule, which lift one, and which are only pasted."""

import re
from collections.abc import Iterator
from enum import StrEnum

from backscroll.compaction.checkpoint.cue_words import LANGUAGES

_PASTE_CHARS = 600
_LONGEST_TYPED_CHARS = 6400
_SCANNED_PASTE_CHARS = 20_000

_LASTING, _ORDER, _LIFT, _PERMIT, _HINT = (
    re.compile("|".join(filter(None, cues))) for cues in zip(*LANGUAGES.values(), strict=True)
)
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s|$)|[。！？]|$)", re.MULTILINE)
_QUOTED = re.compile(r"```.*?(?:```|\Z)|^>[^\n]*+", re.DOTALL | re.MULTILINE)
_PASTE_START = re.compile(r"[:：][ \t]*+\n|\n(?:-{3,}+|\"{3})\n|^<[a-z!?]", re.MULTILINE)
_RULES_HEADING = re.compile(
    r"\b(?:rules?|constraints?|requirements?|guidelines?|conventions?|reglas|regras|règles|regeln|правила)\b"
    r"|规则|規則|要求|约定|规范|ルール|규칙"
)
_COMMAND = re.compile(r"^/[\w:-]++(?: \S++)?")
_GREETING = re.compile(
    r"^(?:hi|hello|hey|test|ping|warmup|good \w++|hola|olá|oi|bonjour|salut|hallo|привет"
    r"|你好|您好|在吗|こんにちは|안녕\w*+)"
    r"(?:,? \w++)?\W*+"
)


class Role(StrEnum):
    NONE = ""
    PERMIT = "permit"  # a lift, if it is on the subject of an earlier rule
    RULE = "rule"
    LIFT = "lift"


def sentences(text: str) -> list[str]:
    """Each once, in order. Fenced code and `>` quotations are someone else's."""
    return list(dict.fromkeys(filter(None, map(str.strip, _SENTENCE.findall(_QUOTED.sub("\n", text))))))


def read(sentence: str) -> tuple[Role, int]:
    """What a sentence does, and from 0 to 3 how much it matters to keep."""
    text = sentence.lower().replace("’", "'").lstrip("-*• \t")
    is_question = text.endswith(("?", "？"))
    weight = 3 if _LASTING.search(text) else 2 if _ORDER.search(text) else 1 if _HINT.search(text) else 0
    if is_question:
        return Role.RULE if weight == 3 else Role.NONE, max(weight - 1, 0)
    if _LIFT.search(text):
        return Role.LIFT, max(weight, 2)
    if weight >= 2:
        return Role.RULE, weight
    return Role.PERMIT if _PERMIT.search(text) else Role.NONE, weight


def read_long(text: str) -> Iterator[tuple[str, Role, float]]:
    """The sentences of a long message that matter. In what it pastes, cue words are mostly someone else's."""
    before, paste, after = _around_paste(text)
    for sentence in sentences(before):
        role, weight = read(sentence)
        if role or (weight and sentence[0].isalpha()):  # a line of a log starts with a time or a mark
            yield sentence, role, max(weight - 0.25, 0)
    last_words = set(sentences(after))
    if len(paste) > _SCANNED_PASTE_CHARS:
        paste = paste[:_SCANNED_PASTE_CHARS].rpartition("\n")[0] + "\n"
    for sentence in sentences(paste + after):
        role, weight = read(sentence)
        if sentence in last_words and (weight == 3 or role is Role.LIFT):
            yield sentence, role, weight - 0.25
        elif role in (Role.LIFT, Role.PERMIT):
            yield sentence, Role.PERMIT, 0
        elif weight == 3:
            yield sentence, Role.NONE, 1


def is_request(text: str) -> bool:
    """Not a greeting, nor a command that only sets something, such as `/mode plan`."""
    return not (_COMMAND.fullmatch(text) or _GREETING.fullmatch(text.lower()))


def _around_paste(text: str) -> tuple[str, str, str]:
    """What was typed first, what looks pasted, and the last paragraph, which may be either."""
    start = len(text) if len(text) <= _LONGEST_TYPED_CHARS else _PASTE_CHARS
    for found in _PASTE_START.finditer(text, 0, start):
        line = text[max(0, found.start() - 200) : found.start()].rstrip().rpartition("\n")[2]
        if _RULES_HEADING.search(line.lower()) or read(line)[0] is Role.RULE:
            return text, "", ""
        if len(text) - found.start() > _PASTE_CHARS:
            start = found.start() + 1
            break
    else:
        if start < len(text):  # with nothing to show where the paste starts, the first sentences are the user's
            start = max(
                (found.end() for found in _SENTENCE.finditer(text[: _PASTE_CHARS + 1]) if found.end() <= _PASTE_CHARS),
                default=0,
            )
    end = max(text.rfind("\n\n"), start)
    if len(text) - end > _PASTE_CHARS:
        end = max(start, len(text) - len("".join(_SENTENCE.findall(text[-_PASTE_CHARS:])[-1:])))
    return text[:start], text[start:end], text[end:]

"""Reading the user's sentences with no model: which set a rule, which lift one, and which are only pasted."""

import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import zip_longest

from backscroll.compaction.checkpoint import cue_words

_PASTE_CHARS = 600
_LONGEST_TYPED_CHARS = 6400
_SCANNED_PASTE_CHARS = 20_000

_LASTING, _ORDER, _LIFT, _PERMIT, _HINT = (
    re.compile("|".join(filter(None, cues))) for cues in zip(*cue_words.LANGUAGES.values(), strict=True)
)
_STANDING = re.compile("|".join(cue_words.STANDING))
_ONCE, _ONESELF, _TO_AGENT = map(re.compile, (cue_words.ONCE, cue_words.ONESELF, cue_words.TO_AGENT))
_SMALL_TALK = re.compile(rf"(?>(?:(?:{cue_words.SMALL_TALK})\b\W*+)+)")
_REQUEST = re.compile(r"\b(?:(?:can|could|would|will|shall) (?:you|we)|please|let's|how about)\b|[请請帮]")
_IN_QUOTES = re.compile(r'"[^"]*+"|“[^“”]*+”|「[^「」]*+」|`[^`]*+`')
_ITEM = re.compile(r"\A\s*+(?:[-*•]|\d++[.)、]) ")
_EXCEPTION = re.compile(r"(?:except|unless|but|the only exception)\b|除非|除了|但", re.IGNORECASE)
_OWN_RULES = re.compile(r"(?>(?:(?:my|our|some|a few|the|ground|house|standing) ){1,4})rules:|我的规则[:：]")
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
    RULE = "rule"  # it may be one, so it is kept first and with its lifts; `standing_rules` says if it is called one
    LIFT = "lift"


def sentences(text: str) -> list[str]:
    """Each once, in order. Fenced code and `>` quotations are someone else's."""
    return list(dict.fromkeys(filter(None, map(str.strip, _SENTENCE.findall(_QUOTED.sub("\n", text))))))


def read(sentence: str) -> tuple[Role, int]:
    """What a sentence does, and from 0 to 3 how much it matters to keep."""
    text = _plain(sentence)
    is_question = text.endswith(("?", "？"))
    weight = 3 if _LASTING.search(text) else 2 if _ORDER.search(text) else 1 if _HINT.search(text) else 0
    if is_question:
        return Role.RULE if weight == 3 else Role.NONE, max(weight - 1, 0)
    if _LIFT.search(text):
        return Role.LIFT, max(weight, 2)
    if weight >= 2:
        return Role.RULE, weight
    return Role.PERMIT if _PERMIT.search(text) else Role.NONE, weight


def can_be_rule(sentence: str) -> bool:
    """Whether a sentence could be a standing order: it is no question, one-off order, small talk or talk of oneself."""
    text = _IN_QUOTES.sub("x", _plain(sentence))
    if text.endswith(("?", "？")) or _ONCE.search(text) or is_small_talk(text):
        return False
    if text.endswith(("!", "！")) and read(text)[1] < 2:
        return False
    return not _ONESELF.search(text) or bool(_TO_AGENT.search(text))


def standing_rules(text: str) -> list[str]:
    """The sentences of a message whose wording can only be a standing order, less those that it pastes."""
    before, paste, after = _around_paste(text)
    typed = _QUOTED.sub("\n", f"{before}\n\n{after}" if paste else text).strip()
    last_paragraph = typed.rpartition("\n\n")[2]
    rules: list[str] = []
    heading, previous = "", ""
    for line in typed.split("\n"):
        is_item = bool(_ITEM.match(line))
        is_listed = is_item and bool(_OWN_RULES.fullmatch(heading) or _STANDING.search(heading))
        is_pasted = heading and not _RULES_HEADING.search(heading) and (is_item or line != last_paragraph)
        is_wrapped = line[:1].isspace() or (line[:1].islower() and len(previous) > 60 and previous[-1].isalnum())
        if is_listed and not line.endswith(("?", "？")):
            rules.append(line.strip())
        elif not is_pasted and (is_item or not is_wrapped):
            rules += _standing_in(line)
        if line.rstrip().endswith((":", "：")) and not is_pasted:
            heading = _plain("".join(sentences(line)[-1:]))
        previous = line
    return list(dict.fromkeys(rules))


def _standing_in(line: str) -> Iterator[str]:
    said = sentences(line)
    for sentence, following in zip_longest(said, said[1:], fillvalue=""):
        is_standing = _STANDING.search(_IN_QUOTES.sub("x", _plain(sentence))) and not sentence.endswith((":", "："))
        if is_standing and can_be_rule(sentence) and not _LIFT.search(_plain(sentence)):
            start = line.find(sentence)
            has_exception = _EXCEPTION.match(following) and (end := line.find(following, start)) > 0
            yield line[start : end + len(following)] if has_exception else sentence


def is_small_talk(text: str) -> bool:
    """Whether a message is only thanks, a greeting or an interjection."""
    return bool(_SMALL_TALK.fullmatch(_plain(text)))


def is_passing(text: str) -> bool:
    """Whether a message only asks or exclaims. The reply has dealt with it, whereas a request may still hold."""
    return all(one.endswith(tuple("?？!！")) for one in sentences(text)) and not _REQUEST.search(_plain(text))


def is_mostly_pasted(text: str) -> bool:
    """Whether most of a message is a log, code or a document that it introduces."""
    sample = text[:_LONGEST_TYPED_CHARS]
    prose = sum(len(word) + 1 for word in sample.split() if word.strip(".,?!:()").replace("'", "").isalpha())
    return len(_around_paste(text)[1]) > len(text) / 2 or (sample.count("\n") > 5 and prose < len(sample) * 0.55)


def _plain(sentence: str) -> str:
    return sentence.lower().replace("’", "'").lstrip("-*• \t")


def read_long(text: str) -> Iterator[tuple[str, Role, float]]:
    """The sentences of a long message that matter. In what it pastes, cue words are mostly someone else's."""
    before, paste, after = _around_paste(text)
    for sentence in sentences(before):
        role, weight = read(sentence)
        if role:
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

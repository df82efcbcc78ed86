"""The user's language, as far as its script tells."""

import re

_SCRIPTS = {
    "Japanese": re.compile("[\u3040-\u30ff]"),
    "Korean": re.compile("[\uac00-\ud7af]"),
    "Chinese": re.compile("[\u4e00-\u9fff]"),
}
_OTHER_WORD = re.compile(r"[A-Za-z\u00c0-\u06ff]+")


def language_of(text: str) -> str:
    """Chinese, Japanese or Korean; or "" for a language that the script does not settle."""
    counts = {name: len(script.findall(text)) for name, script in _SCRIPTS.items()}
    total = sum(counts.values())
    # People mix in English code and paths, so half as many characters as words is enough.
    if total * 2 <= len(_OTHER_WORD.findall(text)):
        return ""
    return next(name for name, count in counts.items() if count > total / 5)

"""Snowball's stemmers in plain Python, for the Pythons that PyStemmer has no wheels for. The stems are the same."""

from functools import lru_cache
from importlib import import_module


@lru_cache(maxsize=60_000)
def stem(word: str, language: str) -> str:
    # The package's own `stemmer` hands over to any PyStemmer that it finds, whose stems may be another release's.
    module = import_module(f"snowballstemmer.{language}_stemmer")
    # A stemmer keeps the word in hand on itself, so threads cannot share one.
    return str(getattr(module, f"{language.title()}Stemmer")().stemWord(word))

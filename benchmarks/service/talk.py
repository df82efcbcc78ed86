"""Seeded conversations in invented words, whose frequencies follow Zipf's law as a language's do."""

import random
from itertools import accumulate, product

from backscroll.history.events import Message

_SYLLABLES = [consonant + vowel for consonant in "bdgkmprt" for vowel in "aiou"]
_WORDS = ["".join(syllables) for syllables in product(_SYLLABLES, repeat=3)]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_MESSAGE_WORDS = 40


def messages(seed: object, count: int) -> list[Message]:
    choices = random.Random(str(seed)).choices
    texts = (" ".join(choices(_WORDS, cum_weights=_WEIGHTS, k=_MESSAGE_WORDS)) for _ in range(count))
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def queries(history: list[Message], count: int) -> list[str]:
    """Three words of one message each, so most hold a word that nearly every session has."""
    chance = random.Random(0)
    return [" ".join(chance.sample(chance.choice(history)["content"].split(), 3)) for _ in range(count)]

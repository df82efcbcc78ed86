"""Real models for search by meaning: a small one from the hub, and a static one distilled from it."""

import os

import numpy as np
import pytest
from model2vec import StaticModel
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from backscroll import InvalidInput
from backscroll.recall.semantic import loading
from tests.support.talk import assistant, user

MODEL = "Xenova/all-MiniLM-L6-v2"
# The two share no word.
QUESTION, ANSWER = "which database did they pick?", "We went with PostgreSQL for storage."
OTHERS = ["The cat slept on the sofa.", "Rain is due on Friday.", "Her violin needs new strings.", "Lunch was soup."]
TALK = [*map(user, OTHERS), assistant(ANSWER)]


@pytest.fixture(scope="session")
def semantic():
    """The settings that turn it on."""
    try:
        loading.load(MODEL)
    except InvalidInput as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return {"semantic": True, "semantic_model": MODEL}


def save_static_model(folder, text):
    """It knows only the words of the text."""
    words = ["[UNK]", *sorted(set(text.lower().replace(".", "").replace("?", "").split()))]
    vectors = np.stack([np.frombuffer(loading.load(MODEL).encode(word), np.int8) for word in words]).astype(np.float32)
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    StaticModel(vectors, tokenizer).save_pretrained(folder)

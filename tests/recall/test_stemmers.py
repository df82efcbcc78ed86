"""Stems are stored, so a database must get the same ones on every Python."""

import pytest

from backscroll.recall import languages, python_stemmer

WORDS = """added generously university organization evening skis emergency pasted geologist häusern ärztinnen
continuellement chevaux canciones ações lichamelijke kirjoissa kitaplarımız книгами ανθρώπων المكتبات लड़कियों"""


@pytest.mark.parametrize("language", sorted({"english", *(name for script in languages._BY_SCRIPT for name in script)}))
def test_both_stemmers_give_the_same_stems(language):
    in_c = pytest.importorskip("Stemmer").Stemmer(language)
    assert [python_stemmer.stem(word, language) for word in WORDS.split()] == in_c.stemWords(WORDS.split())

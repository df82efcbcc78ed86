"""Word forms in languages other than English.

A text often shows its language by its commonest words, and a query seldom does. So the index holds a text's stems
in the language that it seems to be in, and a query's word is looked up by its stem in each language of its script.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from itertools import filterfalse

if sys.version_info < (3, 15):
    from Stemmer import Stemmer

    @cache
    def _stemmer(language: str) -> Stemmer:
        return Stemmer(language, 0)

    def stem(word: str, language: str) -> str:
        return str(_stemmer(language).stemWord(word))

else:
    from backscroll.recall.python_stemmer import stem as stem

# For each language, common words that are rare in English and in code.
_LATIN = {
    "basque": "eta dira dut dugu ditu baina ez bere zen hau ere behar egin dago",
    "catalan": "els amb és són però aquest aquesta què més dels una les hem perquè està",
    "czech": "jsem jsme jsou není že ale jako pro které který bylo byla také když nebo je se",
    "danish": "og ikke jeg det er til af på som har skal blev hvad med vi",
    "dutch": "het een van niet zijn ik wij voor naar ook wordt worden hebben heeft deze dat de",
    "esperanto": "kaj estas estis ĉu ĉi tiu kiu kun sed ankaŭ havas ni la",
    "estonian": "ja ei oli kui aga või ning mis seda oma ka olen meie kõik",
    "finnish": "ja ei oli että mutta ovat kun tämä myös olen kanssa minä vain kaikki",
    "french": "le la les des une est sont nous vous pas dans avec que qui sur et du je été de au",
    "german": "der die das und ist nicht wir ich ein eine einen mit für auf dem den sind wurde wurden haben von zu im",
    "hungarian": "az és hogy nem egy van volt meg csak már vagy ezt kell minden",
    "indonesian": "yang dan ini itu dengan untuk tidak dari kami kita saya sudah akan ke di telah",
    "irish": "agus tá bhí níl ní ar na sé sí ag atá mé leis",
    "italian": "il gli che della delle dei sono è una per abbiamo questo nel alla anche di la le",
    "lithuanian": "ir yra kad buvo su bet tai į iš aš mes kaip nėra",
    "norwegian": "og ikke jeg det er til av på som har skal ble hva med vi",
    "polish": "nie się jest że na są dla oraz jak czy został przez ale już",
    "portuguese": "não uma são é que dos das para foi foram com em nós você está de um",
    "romanian": "și şi este sunt în pentru că nu cu pe fost să care au",
    "serbian": "je su sam smo nije da se za na što ili ali kao od",
    "sesotho": "ho ka ea tsa hore empa bona rona haholo joalo",
    "spanish": "el la los las que una es por para con del está hemos pero se en de un",
    "swedish": "och inte jag det är att på som har ska för av ett med vi",
    "turkish": "bir ve bu için ile değil çok daha olarak ama gibi sonra tüm",
}
# The first language of a script is taken when no word tells.
_SCRIPTS = {
    "[\u0370-\u03ff\u1f00-\u1fff]": {"greek": ""},
    "[\u0400-\u052f]": {"russian": "что это мы был были как он я", "serbian": "је су сам смо није што од као"},
    "[\u0530-\u058f]": {"armenian": ""},
    "[\u0590-\u05ff]": {"yiddish": ""},
    "[\u0600-\u06ff]": {"arabic": "في من على إلى هذا أن", "persian": "است را که این از به برای"},
    "[\u0900-\u097f]": {"hindi": "है हैं के में की और", "nepali": "छ छन् र पनि थियो भएको"},
    "[\u0b80-\u0bff]": {"tamil": ""},
}
_IN_SCRIPT = re.compile("|".join(f"({letters})" for letters in _SCRIPTS))
_BY_SCRIPT = [_LATIN, *_SCRIPTS.values()]
_TOLD_BY: dict[str, list[str]] = defaultdict(list)
for _languages in _BY_SCRIPT:
    for _language, _words in _languages.items():
        for _word in _words.split():
            _TOLD_BY[_word].append(_language)
            _TOLD_BY[_word.capitalize()].append(_language)
_TELLING = frozenset(_TOLD_BY)
_WORDS_PER_SIGN = 12  # a longer text needs more of a language's words, up to `_ENOUGH_SIGNS`
_ENOUGH_SIGNS = 3


def stems_in_text(words: Collection[str], *, is_ascii: bool) -> set[str]:
    """The stems of a text's distinct words. Plain English has none."""
    signs = Counter(language for word in _TELLING.intersection(words) for language in _TOLD_BY[word])
    needed = min(1 + len(words) // _WORDS_PER_SIGN, _ENOUGH_SIGNS)
    latin = _likeliest(_LATIN, signs, needed) if signs else []
    if is_ascii and not latin:
        return set()
    chosen = [latin, *(_likeliest(script, signs, 1) or list(script)[:1] for script in _SCRIPTS.values())]
    stems: set[str] = set()
    for word in words if latin else filterfalse(str.isascii, words):
        stems.update(_stems(word, chosen[_script_of(word)] or _LATIN))
    return stems


def stems_of_word(word: str) -> list[str]:
    """The stems of a word in every language that is written in its script."""
    return _stems(word, _BY_SCRIPT[_script_of(word)])


def _likeliest(languages: Collection[str], signs: Counter[str], needed: int) -> list[str]:
    most = max(needed, *(signs[language] for language in languages))
    return [language for language in languages if signs[language] == most]


def _script_of(word: str) -> int:
    return match.lastindex or 0 if (match := _IN_SCRIPT.match(word)) else 0


def _stems(word: str, languages: Iterable[str]) -> list[str]:
    if not 3 <= len(word) <= 48 or any(map(str.isdigit, word)):
        return []
    word = word.replace("İ", "i").lower()
    return list(dict.fromkeys(stem(word, name) for name in languages))

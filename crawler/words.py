"""Words as a search compares them: the same for the index, the query and the snippet."""

import re
import unicodedata
from itertools import pairwise

_ACCENTS = range(0x300, 0x370)
# Their marks are not separate characters in Unicode.
_STROKED = dict(zip("øłđħıς", "oldhiσ", strict=True))
# Scripts without spaces between words: kana and Chinese characters; Thai, Lao, Myanmar and Khmer;
# and Hangul, whose words carry endings. Each character is a word, and a word is a phrase.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}\U00020000-\U0003ffff]")
# The signs of C++ and C# become letters, one for one.
_SIGNS = re.compile(r"(?<=\b[a-zA-Z])(?:\+\+|#(?!\w))")
_AS_LETTERS = {"++": "ƥƥ", "#": "ʃ"}


class _Folding(dict[int, str]):
    """For `str.translate`: lower case without accents, and a space for anything but a word."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        base, *marks = list(unicodedata.normalize("NFKD", character))
        if all(ord(mark) in _ACCENTS for mark in marks):
            character = base
        character = character.lower()[0]
        is_in_word = unicodedata.category(character)[0] in "LNM"
        folded = self[code] = _STROKED.get(character, character) if is_in_word else " "
        return folded


_FOLDING = _Folding()


def composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Of composed text. Each character stays in its place."""
    if "++" in text or "#" in text:
        text = _SIGNS.sub(lambda signs: _AS_LETTERS[signs[0]], text)
    return text.translate(_FOLDING)


def searchable(text: str) -> str:
    """Its words, with one space between them."""
    text = folded(composed(text))
    if not text.isascii():
        text = _UNSPACED_CHARACTER.sub(r" \g<0> ", text)
    return " ".join(text.split())


def phrases_of(query: str) -> list[str]:
    """What stands in quotes, and each other run without spaces: `os.path` gives `os path`."""
    parts = re.findall(r'["“”]([^"“”]*)["“”]|(\S+)', query)
    return list(dict.fromkeys(filter(None, (searchable(quoted or run) for quoted, run in parts))))


def pattern_for(phrases: list[str]) -> re.Pattern[str]:
    """Finds any of them in folded text."""

    def spelled(phrase: str) -> str:
        end = "" if _UNSPACED_CHARACTER.match(phrase[-1]) else f"(?![^ {_UNSPACED}])"
        first = re.escape(phrase.partition(" ")[0])
        # The test for a word's start comes after its text, which a search can then skip to.
        start = "" if _UNSPACED_CHARACTER.match(phrase) else f"(?<![^ {_UNSPACED}]{first})"
        rest = (
            (" *" if _UNSPACED_CHARACTER.search(before + word) else " +") + re.escape(word)
            for before, word in pairwise(phrase.split())
        )
        return first + start + "".join(rest) + end

    return re.compile("|".join(map(spelled, sorted(phrases, key=len, reverse=True))))

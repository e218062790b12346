"""Turning text into the words that are indexed and searched, in any script."""

import re
import unicodedata

# Chinese, Japanese, Thai, Lao, Burmese and Khmer put no spaces between words, and Korean joins its particles on.
# They are indexed as overlapping pairs of characters.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
PARTICLES = re.compile("什么|怎么|如何|我们|一个|这个|ください|について|ですか?|ますか?|[的了是吗呢のはをがにとでも]")
# Greek and Cyrillic words change their endings, and SQLite's stemmer knows only English.
INFLECTED = re.compile("[\u0370-\u052f]{6,}")
MOST_TERMS = 24
READ_LENGTH = 4000

_STOP = """
a about above after again all also am an and any anything are as at be because been before being between both but by
can could d did do does doing don done each else few for from get got had has have he her here him his how i if in
into is it its just know let like ll m may me might more most much must my need no nor not now of off on once only
or other our out over own please re s same shall she should so some something such t tell than thanks that the their
them then there these they this those through to too under until up us ve very want was we were what when where
whether which while who whom why will with would yes you your http https www com
aber auch auf aus bitte das dem den der des die ein eine einen es für ich im ist mit nicht oder sie sind und von wie zu
au aux avec ce dans de du elle en est et il je la le les ne ou pas pour que qui sur un une
al como con cómo del el las lo los para por qué se su una y
а в во для же за и из или к как ли мы на не но о об от по с со то у что это я
"""
STOP_WORDS = frozenset(_STOP.split())
# They say what sort of work is wanted, and nothing of its subject.
_TASK = "add answer check compare create describe draft explain find fix give look make research review show task write"
TASK_WORDS = frozenset(_TASK.split())


class _Separators(dict[int, str]):
    """For `str.translate`. A regular expression's `\\w` would split Indian scripts at every vowel sign."""

    def __missing__(self, point: int) -> str:
        self[point] = chr(point) if unicodedata.category(chr(point))[0] in "LNM" else " "
        return self[point]


_SEPARATORS = _Separators()


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_SEPARATORS)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run))]


def indexed(text: str) -> str:
    return UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]))} ", _plain(text))


def terms_of(text: str, also_without: frozenset[str] = frozenset()) -> list[str]:
    """Return the first words that carry meaning. One that ends in `*` stands for every word that starts like it."""
    spaced = UNSPACED.sub(
        lambda run: f" {' '.join(_pairs(run[0])[:-1]) or run[0] + '*'} ", PARTICLES.sub(" ", _plain(text[:READ_LENGTH]))
    )
    words = (word for word in spaced.split() if word not in STOP_WORDS and word not in also_without)
    stems = (f"{word[: max(5, len(word) - 2)]}*" if INFLECTED.fullmatch(word) else word for word in words)
    return list(dict.fromkeys(stems))[:MOST_TERMS]


def passage(text: str, terms: list[str], length: int) -> str:
    """Return the stretch of the text that holds the most of these terms, and the earliest of equals."""
    if len(text := text.strip()) <= length:
        return text
    stems = [term.rstrip("*")[: max(4, len(term) - 3)] for term in terms]

    def score(start: int) -> int:
        window = indexed(text[start : start + length])
        return sum(stem in window for stem in stems)

    start = max(range(0, len(text) - length // 2, length // 2), key=score)
    return f"{'…' if start else ''}{text[start : start + length]}{'…' if start + length < len(text) else ''}"

"""Which spellings are one level."""

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from frametree.text.one_value import (
    ANSWERS,
    BLANKS,
    FULL_STOP,
    MISSING_WORDS,
    TRAILING_ZEROS,
    level_key,
)
from frametree.text.parsing import evaluate

_LONGEST_CODE = 3
_NOT_CODES = {"yes", "no", "y", "n", *(word.lower() for word in MISSING_WORDS)}
_TRUTHS = ("true", "1", "1.0"), ("false", "0", "0.0")
_MOST_ANSWERS = 5  # levels, such as yes, no and unknown
_FEW_VALUES = 300  # are quicker in Python


@dataclass(frozen=True)
class Matching:
    """Values are one level if they have one key. The default is letter for letter."""

    trims: bool = False  # outer spaces and Unicode form; and a word for missing is a gap
    ignores_case: bool = False  # and a full stop after a word
    ignores_zeros: bool = False  # 10.0 is 10
    level_words: tuple[str, ...] = ()  # the keys of words for missing that are levels here
    gap_key: str | None = None  # of the level that a gap belongs to, since training had none
    gap_word: str = ""  # that stood for every gap in training
    # Keys for the levels that mean yes and no, as a loader that took them for Booleans gives them.
    synonyms: tuple[tuple[str, str], ...] = ()
    # Training's other spellings that ASCII case and padding do not explain, which SQL must list.
    aliases: tuple[str, ...] = field(default=(), compare=False)

    def key(self, text: str) -> str:
        key = level_key(text, self.ignores_case, self.ignores_zeros) if self.trims else text
        return dict(self.synonyms).get(key, key) if self.synonyms else key

    @cached_property
    def missing_keys(self) -> list[str]:
        words = {self.key(word) for word in ("", *MISSING_WORDS) if self.trims}
        return sorted(words - set(self.level_words))

    def expression(self, text: pl.Expr) -> pl.Expr:
        """Each value's key, or null for a gap."""
        if not self.trims:
            return text
        key = text.str.normalize("NFKC").str.strip_chars(BLANKS)
        if self.ignores_case:
            key = key.str.to_uppercase().str.to_lowercase().str.replace(FULL_STOP, "${1}")
        key = key.str.replace(TRAILING_ZEROS, "${1}${2}") if self.ignores_zeros else key
        key = key.replace(dict.fromkeys(self.missing_keys) | dict(self.synonyms))
        return key if self.gap_key is None else key.fill_null(self.gap_key)

    def keys(self, text: pl.Series) -> pl.Series:
        """`expression`, for a Series."""
        if len(text) > _FEW_VALUES:
            return evaluate(text, self.expression(pl.first()))
        gaps = {None, *self.missing_keys}
        keys = (None if value is None else self.key(value) for value in text.to_list())
        return pl.Series([self.gap_key if key in gaps else key for key in keys], dtype=pl.String)


_LOOSEST = Matching(True, True, True)


def matching_for(spellings: pl.Series, has_gaps: bool, is_declared: bool) -> Matching:
    """From a column's distinct values in training."""
    keys = _LOOSEST.keys(spellings)
    count_of_keys = keys.n_unique()
    are_distinct = count_of_keys == len(keys) and not keys.has_nulls()
    doubtful = [] if are_distinct else list(spellings.filter(keys.is_null() | keys.is_duplicated()))

    def count(case: bool, zeros: bool) -> int:
        return len({level_key(text, case, zeros) for text in doubtful})

    if is_declared and count(False, False) < len(doubtful):
        return Matching()
    ignores_case = not is_declared and not _are_codes(doubtful, spellings)
    matching = Matching(True, ignores_case, count(ignores_case, True) == count(ignores_case, False))
    words = {t: matching.key(t) for t in doubtful if _LOOSEST.key(t) in _LOOSEST.missing_keys}
    if not is_declared:
        has_gaps |= "" in words.values()
        words = {text: key for text, key in words.items() if key}
    # pandas would have made gaps of these, and the tree must not depend on who read the file.
    lost = {key: text.strip() for text, key in words.items() if text.strip() in MISSING_WORDS}
    if has_gaps or is_declared:
        lost = {}
    kept = tuple(sorted(set(words.values()) - set(lost)))
    gap_key = kept[0] if kept and not (has_gaps or lost) else None
    gap_word = next(iter(lost.values())) if len(lost) == 1 else ""
    own = {*map(matching.key, spellings)} if count_of_keys <= _FEW_VALUES else set()
    return replace(
        matching, level_words=kept, gap_key=gap_key, gap_word=gap_word, synonyms=_synonyms(own)
    )


def _synonyms(keys: set[str]) -> tuple[tuple[str, str], ...]:
    """DuckDB makes Booleans of yes and no, and SQLite and MySQL hold those as 1 and 0."""
    by_word = {key.lower(): key for key in keys}
    pairs = [pair for pair in ANSWERS.items() if by_word.keys() & set(pair)]
    # Letters are answers only as a pair, and with few others.
    is_few = len(keys) <= _MOST_ANSWERS
    pairs = [p for p in pairs if len(p[0]) > 1 or (is_few and by_word.keys() >= set(p))]
    if len(pairs) != 1 or len(by_word) < len(keys) or keys & {"0", "1"}:
        return ()
    meant = {
        other: by_word.get(word)
        for word, own in zip(pairs[0], _TRUTHS, strict=True)
        for other in own
    }
    return tuple((word, key) for word, key in meant.items() if key and word not in keys)


def matching_for_classes(some: list[str], keeps_words: bool) -> Matching:
    """Which words drop a row. None is a likely class, and so is NA among EU and APAC."""
    are_codes = all(re.fullmatch("(?!YES|NO$|TRUE|FALSE)[A-Z]{2,5}", label) for label in some)
    words = {"none", *["na"] * (are_codes and bool(some))}
    words |= {word.lower() for word in MISSING_WORDS if keeps_words}
    return Matching(True, True, level_words=tuple(sorted(words)))


def with_case_of(classes: Matching, labels: pl.Series) -> Matching:
    """Completed, once all the labels are known."""
    own = matching_for(labels, has_gaps=True, is_declared=False)
    words = (word for word in MISSING_WORDS if word.lower() in classes.level_words)
    return replace(own, level_words=tuple(sorted({*map(own.key, words), *own.level_words})))


def _are_codes(doubtful: list[str], spellings: pl.Series) -> bool:
    """Whether short codes differ only by case, as AA, Aa and aa do."""
    by_key: dict[str, set[str]] = {}
    for text in doubtful:
        by_key.setdefault(level_key(text, True, False), set()).add(level_key(text, False, False))
    clashes = {
        key: forms for key, forms in by_key.items() if len(forms) > 1 and key not in _NOT_CODES
    }
    if not clashes or max(map(len, clashes)) > _LONGEST_CODE:
        return False
    if all(_is_one_word(key, forms) for key, forms in clashes.items()):
        return False
    return statistics.median(len(text.strip()) for text in spellings) <= _LONGEST_CODE


def _is_one_word(key: str, forms: set[str]) -> bool:
    """Tell whether these are a word as people type it: won, Won and WON, or uk and UK."""
    if len(set(key)) < 2 or not key.isalpha():
        return False
    return {form.removesuffix(".") for form in forms} <= {key, key.upper(), key.title()}


def merged(
    matching: Matching,
    spellings: pl.Series,
    count_rows: Callable[[], np.ndarray],
    known: Sequence[str] = (),
) -> tuple[Matching, pl.Series]:
    """The level that each distinct value shows as: the commonest spelling, or a `known` one."""
    keys, bare = matching.keys(spellings), spellings.str.strip_chars(BLANKS)
    if not matching.trims or not (known or keys.has_nulls() or keys.n_unique() < len(keys)):
        return matching, bare if matching.trims else spellings
    table = pl.DataFrame({"key": keys, "bare": bare, "rows": count_rows()})
    by_rows = table.group_by("key", "bare").sum().sort("rows", "bare", descending=[True, False])
    shown = dict(by_rows.unique("key", keep="first").select("key", "bare").iter_rows())
    shown |= {matching.key(level): level for level in known} | {None: None}
    levels = keys.replace_strict(shown, return_dtype=pl.String)
    others = pl.DataFrame([bare.alias("own"), levels.alias("level")]).filter(bare != levels)
    aliases = {
        own for own, level in others.rows() if own.encode().lower() != level.encode().lower()
    }
    return replace(matching, aliases=tuple(sorted({*matching.aliases, *aliases}))), levels

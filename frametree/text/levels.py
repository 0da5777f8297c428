"""Decide which spellings in a column of text are one level, and which mean a missing value."""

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

_LONGEST_CODE = 3  # letters; in longer text, case is seldom meant to tell levels apart
_NOT_CODES = {"yes", "no", "y", "n", *(word.lower() for word in MISSING_WORDS)}
_TRUTHS = ("true", "1", "1.0"), ("false", "0", "0.0")
_MOST_ANSWERS = 5  # levels, such as yes, no and unknown
_FEW_VALUES = 300  # so many are quicker to match in Python than by a polars query


@dataclass(frozen=True)
class Matching:
    """The rule that gives each spelling a key. Values are one level if they have one key.

    The default matches letter for letter.
    """

    trims: bool = False  # ignores outer spaces and Unicode form, and takes "NA" for missing
    ignores_case: bool = False  # and a full stop after a word
    ignores_zeros: bool = False  # 10.0 is 10
    level_words: tuple[str, ...] = ()  # the keys of words for missing that are levels here
    gap_key: str | None = None  # the level that missing values join, since training had none
    gap_word: str = ""  # the word that stood for every missing value in training
    # Keys for the levels that mean yes and no, as a loader that took them for Booleans gives them.
    synonyms: tuple[tuple[str, str], ...] = ()
    # Training's other spellings that ASCII case and padding do not explain, which SQL must list.
    aliases: tuple[str, ...] = field(default=(), compare=False)

    def key(self, text: str) -> str:
        """Return the key of one spelling, even if it is a word for missing."""
        key = level_key(text, self.ignores_case, self.ignores_zeros) if self.trims else text
        return dict(self.synonyms).get(key, key) if self.synonyms else key

    @cached_property
    def missing_keys(self) -> list[str]:
        """The keys that mean a missing value."""
        words = {self.key(word) for word in ("", *MISSING_WORDS) if self.trims}
        return sorted(words - set(self.level_words))

    def expression(self, text: pl.Expr) -> pl.Expr:
        """Return an expression for each value's key, which is null for a missing value."""
        if not self.trims:
            return text
        key = text.str.normalize("NFKC").str.strip_chars(BLANKS)
        if self.ignores_case:
            key = key.str.to_uppercase().str.to_lowercase().str.replace(FULL_STOP, "${1}")
        key = key.str.replace(TRAILING_ZEROS, "${1}${2}") if self.ignores_zeros else key
        key = key.replace(dict.fromkeys(self.missing_keys) | dict(self.synonyms))
        return key if self.gap_key is None else key.fill_null(self.gap_key)

    def keys(self, text: pl.Series) -> pl.Series:
        """Return each value's key, as `expression` does."""
        if len(text) > _FEW_VALUES:
            return evaluate(text, self.expression(pl.first()))
        missing = {None, *self.missing_keys}
        keys = (None if value is None else self.key(value) for value in text.to_list())
        return pl.Series([self.gap_key if key in missing else key for key in keys], dtype=pl.String)


_LOOSEST = Matching(trims=True, ignores_case=True, ignores_zeros=True)


def matching_for(spellings: pl.Series, has_missing: bool, is_declared: bool) -> Matching:
    """Choose how to match a column's levels, from its distinct values in training.

    `is_declared` means that the column's type lists its levels, which must then stay apart.
    """
    keys = _LOOSEST.keys(spellings)
    n_keys = keys.n_unique()
    # Only the spellings that the loosest rule would merge, or take for missing, bear on the choice.
    doubtful: list[str] = []
    if n_keys < len(keys) or keys.has_nulls():
        doubtful = list(spellings.filter(keys.is_null() | keys.is_duplicated()))

    def n_levels(ignores_case: bool, ignores_zeros: bool) -> int:
        return len({level_key(text, ignores_case, ignores_zeros) for text in doubtful})

    if is_declared and n_levels(ignores_case=False, ignores_zeros=False) < len(doubtful):
        return Matching()
    ignores_case = not is_declared and not _are_codes(doubtful, spellings)
    # Trailing zeros count only where they tell two levels apart, as in versions 1.1 and 1.10.
    ignores_zeros = n_levels(ignores_case, True) == n_levels(ignores_case, False)
    matching = Matching(trims=True, ignores_case=ignores_case, ignores_zeros=ignores_zeros)
    level_keys = set(map(matching.key, spellings)) if n_keys <= _FEW_VALUES else set()
    matching = _with_missing_words(matching, doubtful, has_missing, is_declared)
    return replace(matching, synonyms=_synonyms(level_keys))


def _with_missing_words(
    matching: Matching, spellings: list[str], has_missing: bool, is_declared: bool
) -> Matching:
    """Return the matching, with each word such as NA settled as a level or as missing."""
    words = {
        text: matching.key(text)
        for text in spellings
        if _LOOSEST.key(text) in _LOOSEST.missing_keys
    }
    if not is_declared:
        has_missing |= "" in words.values()
        words = {text: key for text, key in words.items() if key}
    as_missing = {}
    if not (has_missing or is_declared):
        # pandas reads these as missing, and the tree must not depend on who read the file.
        as_missing = {
            key: text.strip() for text, key in words.items() if text.strip() in MISSING_WORDS
        }
    level_words = tuple(sorted(set(words.values()) - set(as_missing)))
    return replace(
        matching,
        level_words=level_words,
        gap_key=level_words[0] if level_words and not (has_missing or as_missing) else None,
        gap_word=next(iter(as_missing.values())) if len(as_missing) == 1 else "",
    )


def _synonyms(keys: set[str]) -> tuple[tuple[str, str], ...]:
    """Pair "true", "1" and so on with the keys of the levels that mean yes and no, if any do.

    DuckDB makes Booleans of yes and no, and SQLite and MySQL hold those as 1 and 0.
    """
    by_word = {key.lower(): key for key in keys}
    pairs = []
    for yes, no in ANSWERS.items():
        if len(yes) > 1:
            is_used = yes in by_word or no in by_word
        else:  # letters are answers only as a pair, and with few other levels
            is_used = yes in by_word and no in by_word and len(keys) <= _MOST_ANSWERS
        if is_used:
            pairs.append((yes, no))
    if len(pairs) != 1 or len(by_word) < len(keys) or keys & {"0", "1"}:
        return ()
    return tuple(
        (synonym, by_word[word])
        for word, synonyms in zip(pairs[0], _TRUTHS, strict=True)
        for synonym in synonyms
        if word in by_word and synonym not in keys
    )


def matching_for_classes(labels: list[str], keeps_words: bool) -> Matching:
    """Choose, from a sample of a target's labels, which words for missing are classes.

    The other words drop their rows. None is a likely class, and so is NA among EU and APAC.
    """
    words = {"none"}
    are_codes = all(re.fullmatch("(?!YES|NO$|TRUE|FALSE)[A-Z]{2,5}", label) for label in labels)
    if labels and are_codes:
        words.add("na")
    if keeps_words:
        words |= {word.lower() for word in MISSING_WORDS}
    return Matching(trims=True, ignores_case=True, level_words=tuple(sorted(words)))


def matching_for_all_classes(classes: Matching, labels: pl.Series) -> Matching:
    """Return the matching for all of a target's labels, with the words that `classes` kept."""
    matching = matching_for(labels, has_missing=True, is_declared=False)
    kept = {matching.key(word) for word in MISSING_WORDS if word.lower() in classes.level_words}
    return replace(matching, level_words=tuple(sorted(kept.union(matching.level_words))))


def _are_codes(doubtful: list[str], spellings: pl.Series) -> bool:
    """Tell whether the levels are short codes that differ only by case, as AA, Aa and aa do."""
    by_key: dict[str, set[str]] = {}
    for text in doubtful:
        key = level_key(text, ignores_case=True, ignores_zeros=False)
        form = level_key(text, ignores_case=False, ignores_zeros=False)
        by_key.setdefault(key, set()).add(form)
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


def merge_spellings(
    matching: Matching,
    spellings: pl.Series,
    count_rows: Callable[[], np.ndarray],
    known: Sequence[str] = (),
) -> tuple[Matching, pl.Series]:
    """Merge the spellings of each level. Return the matching with its aliases, and their labels.

    A level's label is its `known` spelling, or else its commonest. `count_rows` gives the rows of
    each spelling, and is called only if there may be something to merge.
    """
    keys = matching.keys(spellings)
    bare = spellings.str.strip_chars(BLANKS)
    if not matching.trims:
        return matching, spellings
    if not (known or keys.has_nulls() or keys.n_unique() < len(keys)):
        return matching, bare
    table = pl.DataFrame({"key": keys, "bare": bare, "rows": count_rows()})
    by_rows = table.group_by("key", "bare").sum().sort("rows", "bare", descending=[True, False])
    label_of = dict(by_rows.unique("key", keep="first").select("key", "bare").iter_rows())
    label_of |= {matching.key(level): level for level in known} | {None: None}
    labels = keys.replace_strict(label_of, return_dtype=pl.String)
    respelled = pl.DataFrame({"spelling": bare, "label": labels}).filter(bare != labels)
    aliases = set(matching.aliases)
    for spelling, label in respelled.rows():
        if spelling.encode().lower() != label.encode().lower():  # bytes fold only ASCII
            aliases.add(spelling)
    return replace(matching, aliases=tuple(sorted(aliases))), labels

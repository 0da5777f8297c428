"""Turn new rows into the keys that a fitted tree's compiled walk reads."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.features.keys import MISSING, UNSEEN, float_keys, level_keys
from frametree.features.reading import read, whole_numbers
from frametree.model.arrow_columns import flattened
from frametree.model.cuts import EXACT, float_at_most
from frametree.model.shape import Shape
from frametree.model.split import exact_cut
from frametree.model.walk import ORDERED, TEST, make_router
from frametree.runtime.compiled import Array
from frametree.text.short import Remembered

INT128_MAX = 2**127 - 1
_Encode = Callable[[pl.Series, Array], object]  # writes a column's keys into the array


class KeyEncoder:
    """A fitted tree's splits on keys, and the means to make such keys of new rows."""

    def __init__(
        self, table: pl.DataFrame, tests: pl.DataFrame, shape: Shape, columns: dict[str, Feature]
    ) -> None:
        records = np.zeros(tests.height, TEST)
        records["passes_left"] = tests["match_left"].to_numpy()
        records["n_levels"] = ORDERED
        self.columns: list[Feature] = []
        self._encoders: list[_Encode] = []
        levels = [np.empty(0, np.int64)]
        by_feature = tests.with_row_index("index").partition_by("feature", as_dict=True)
        for (name,), feature_tests in sorted(by_feature.items()):
            column = columns[name]
            indices = feature_tests["index"].to_numpy()
            records["column"][indices] = len(self.columns)
            if column.has_levels:
                encode, lengths, listed_keys = _by_level(column, feature_tests["levels"])
                n_earlier = sum(len(keys) for keys in levels)
                records["n_levels"][indices] = lengths
                records["first_level"][indices] = n_earlier + lengths.cumsum() - lengths
                levels.append(listed_keys)
            elif column.is_temporal or feature_tests["exact_threshold"].count():
                encode, ranks = _by_rank(column, feature_tests)
                records["cut"][indices] = ranks
            else:
                encode = _by_float(column)
                records["cut"][indices] = float_keys(feature_tests["threshold"].to_numpy())
            self.columns.append(column)
            self._encoders.append(encode)
        counts = np.bincount(tests["node"].to_numpy(), minlength=table.height)
        splits = {
            "first_test": counts.cumsum() - counts,
            "n_tests": counts,
            "missing_left": table["missing_left"].fill_null(False).to_numpy(),
        }
        self.router = make_router(shape, splits, records, np.concatenate(levels))

    def keys(self, frame: pl.DataFrame) -> Array:
        """Return the keys of a frame, by tested feature and then by row."""
        keys = np.empty((len(self.columns), frame.height), np.int64)
        for column, encode, out in zip(self.columns, self._encoders, keys, strict=True):
            encode(frame.get_column(column.source), out)
        return keys


def _by_float(column: Feature) -> _Encode:
    return lambda values, out: float_keys(read(column, values).to_numpy(), out)


def _by_level(column: Feature, lists: pl.Series) -> tuple[_Encode, Array, Array]:
    """Return an encoder of levels, the length of each test's list, and the lists' sorted keys.

    A key is an index among the levels that some test lists.
    """
    labels = pl.Series(flattened(lists), dtype=pl.String)
    spelled = pl.Enum(list(dict.fromkeys([*column.levels, *labels.unique()])))
    if column.label_type == "number":
        lists = pl.Series(
            [column.matching(levels) for levels in lists.to_list()], dtype=lists.dtype
        )
        labels = pl.Series(flattened(lists), dtype=pl.String)
    lengths = lists.list.len().to_numpy().astype(np.int64)
    labels = column.matcher.keys(labels)
    known = pl.Enum(labels.unique(maintain_order=True))
    listed_keys = level_keys(labels, known)
    listed_keys = listed_keys[
        np.lexsort((listed_keys, np.repeat(np.arange(len(lengths)), lengths)))
    ]
    by_spelling = level_keys(
        column.matcher.keys(spelled.categories.extend_constant(None, 1)), known
    )

    def keys_of(values: pl.Series) -> Array:
        if not (column.has_text_levels and values.dtype in (pl.String, pl.Categorical, pl.Enum)):
            return level_keys(read(column, values), known)
        # Most values are spelled as in training, and one look-up finds those.
        indices = level_keys(values.cast(pl.String), spelled)
        keys: Array = by_spelling[np.minimum(indices, len(by_spelling) - 1)]
        others = np.flatnonzero(indices == UNSEEN)
        if len(others):
            keys[others] = level_keys(read(column, values[others]), known)
        return keys

    remembered = Remembered(keys_of)

    def encode(values: pl.Series, out: Array) -> None:
        np.copyto(out, remembered(values))

    return encode, lengths, listed_keys


def _by_rank(column: Feature, tests: pl.DataFrame) -> tuple[_Encode, Array]:
    """Return an encoder for values that a float cannot hold, and the key of each test's cut.

    A value's key is the number of cuts that lie below it.
    """
    test_cuts = [
        exact_cut(threshold) if exact is None else Decimal(exact)
        for threshold, exact in tests.select("threshold", "exact_threshold").iter_rows()
    ]
    cuts = sorted(set(test_cuts))
    edges_by_scale: dict[int | None, pl.Series] = {}

    def encode(values: pl.Series, out: Array) -> None:
        values, scale = _comparable(column, values.alias(""))
        if scale not in edges_by_scale:
            edges_by_scale[scale] = _edges(cuts, scale)
        out[:] = edges_by_scale[scale].search_sorted(values, side="left").to_numpy()
        out[values.is_null().to_numpy()] = MISSING

    rank = {cut: index for index, cut in enumerate(cuts)}
    return encode, np.array([rank[cut] for cut in test_cuts])


def _comparable(column: Feature, values: pl.Series) -> tuple[pl.Series, int | None]:
    """Return the values as integers with their decimal scale, or else as floats with None."""
    if column.is_temporal:
        return read(column, values), 0
    if values.dtype == pl.String:
        whole = values.to_frame(column.source).select(whole_numbers(column)).to_series()
        values = whole if whole.count() == read(column, values).count() else values
    if values.dtype.is_integer() or values.dtype.is_decimal():
        return values.to_physical().cast(pl.Int128), getattr(values.dtype, "scale", 0)
    return read(column, values).fill_nan(None), None


def _edges(cuts: Sequence[Decimal], scale: int | None) -> pl.Series:
    """Return the cuts in the form that `_comparable` gives values of this scale."""
    if scale is None:
        return pl.Series([float_at_most(cut) for cut in cuts])
    return pl.Series([floor_int128(cut.scaleb(scale, EXACT)) for cut in cuts], dtype=pl.Int128)


def floor_int128(cut: Decimal) -> int:
    """Round a cut down to an integer, within the range of 128 bits."""
    return math.floor(min(max(cut, Decimal(-INT128_MAX)), Decimal(INT128_MAX)))

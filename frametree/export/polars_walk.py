"""A large tree in polars: each step takes every row down one level.

A row looks up its own node's column and cut, so a step is a few operations however many nodes
the level has.
"""

from collections import defaultdict
from typing import NamedTuple

import polars as pl

from frametree.export.polars_printer import PREVIOUS, Printer
from frametree.features.feature import Feature
from frametree.features.reading import read_lazily
from frametree.model import formula as form
from frametree.model.key_encoder import floor_int128
from frametree.model.model import Model

_Outcome = form.Compare | form.MemberOf | form.IfPresent


class _Form(NamedTuple):
    """What some tests share, so that they differ only in their feature and cut or levels."""

    rank: int  # among a split's tests, of which the first that can answer decides
    operation: type
    array: str  # the name of the array that holds their features
    goes_left_if: bool


def steps_down(model: Model, printer: Printer) -> list[pl.Expr]:
    """Return the stages for `printer.evaluate` that take each row to its leaf."""
    walk = _Walk(model, printer)
    shape = model.shape
    return [walk.step(nodes[~shape.is_leaf[nodes]].tolist()) for nodes in shape.by_depth()[:-1]]


class _Walk:
    """The builder of the steps.

    The features of one type stand side by side in an array, from which each row takes one.
    """

    def __init__(self, model: Model, printer: Printer) -> None:
        self._model = model
        self._printer = printer
        tests = [test for split in model.splits.values() for test in split.tests]
        labels = (
            label for test in tests if test.levels for label in test.column.matching(test.levels)
        )
        self._codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
        self._positions: dict[str, int] = {}
        arrays: dict[str, list[pl.Expr]] = defaultdict(list)
        for feature in {test.column.name: test.column for test in tests}.values():
            array = arrays[_array_of(feature)]
            values = read_lazily(feature)
            self._positions[feature.name] = len(array)
            array.append(self._coded(values) if feature.has_levels else values)
        for name, array in arrays.items():
            printer.add_field(name, pl.concat_arr(array))

    def step(self, nodes: list[int]) -> pl.Expr:
        """Move the rows at these splits to a child. The others are at leaves, and stay."""
        right = _by_node({node: int(self._model.shape.right[node]) for node in nodes}, pl.Int64())
        return (
            pl.when(self._goes_left(nodes)).then(PREVIOUS + 1).otherwise(right.fill_null(PREVIOUS))
        )

    def _goes_left(self, nodes: list[int]) -> pl.Expr:
        """Return whether each row is at one of these splits and goes left there."""
        by_form: dict[_Form, dict[int, _Outcome]] = defaultdict(dict)
        written_out = []
        missing_left = []
        for node in nodes:
            split = self._model.splits[node]
            goes = form.goes(split, left=True)
            # No one type holds such cuts exactly, so they cannot be looked up.
            if any(self._printer.has_exact_cuts(test.column) for test in split.tests):
                written_out.append(pl.when(PREVIOUS.eq(node)).then(self._printer.print(goes)))
                continue
            for rank, outcome in enumerate(goes.alternatives):
                match outcome:
                    case form.Constant(True):
                        missing_left.append(node)
                    case form.Compare(_, left) | form.MemberOf(_, left) | form.IfPresent(_, left):
                        array = _array_of(_feature_of(outcome))
                        by_form[_Form(rank, type(outcome), array, left)][node] = outcome
        by_rank = sorted(by_form, key=lambda shared: shared.rank)
        answers = [self._answer(shared, by_form[shared]) for shared in by_rank]
        return pl.coalesce(*written_out, *answers, _is_among(PREVIOUS, missing_left))

    def _answer(self, shared: _Form, outcomes: dict[int, _Outcome]) -> pl.Expr:
        """Return whether each row goes left by its node's test of this form.

        The answer is null for a row whose value is missing, or which is at another node.
        """
        positions = {
            node: self._positions[_feature_of(outcome).name] for node, outcome in outcomes.items()
        }
        value = pl.field(shared.array).arr.get(_by_node(positions, pl.Int64()), null_on_oob=True)
        tests = {
            node: outcome.test
            for node, outcome in outcomes.items()
            if not isinstance(outcome, form.IfPresent)
        }
        if shared.operation is form.IfPresent:
            matches: pl.Expr = pl.when(value.is_not_null()).then(True)
        elif shared.operation is form.MemberOf:
            # A node and a level make one integer, so that one lookup serves every node.
            n_codes = len(self._codes) + 1
            pairs = [
                node * n_codes + self._codes[label]
                for node, test in tests.items()
                for label in test.column.matching(test.levels)
            ]
            matches = _is_among(PREVIOUS * n_codes + value, pairs)
        elif shared.array == "times":
            cuts = {node: floor_int128(test.cut) for node, test in tests.items()}
            matches = value <= _by_node(cuts, pl.Int128())
        else:
            thresholds = {node: test.threshold for node, test in tests.items()}
            matches = value <= _by_node(thresholds, pl.Float64())
        return matches if shared.goes_left_if else ~matches

    def _coded(self, labels: pl.Expr) -> pl.Expr:
        """Return each label's integer code. The levels that no split names share the last."""
        code = labels.cast(pl.Enum(list(self._codes)), strict=False).to_physical().cast(pl.Int64)
        return pl.when(labels.is_not_null()).then(code.fill_null(len(self._codes)))


def _array_of(feature: Feature) -> str:
    if feature.has_levels:
        return "levels"
    return "times" if feature.is_temporal else "numbers"


def _feature_of(outcome: _Outcome) -> Feature:
    return outcome.feature if isinstance(outcome, form.IfPresent) else outcome.test.column


def _by_node(values: dict[int, int] | dict[int, float], dtype: pl.DataType) -> pl.Expr:
    """Look up the value for each row's node, or null if the node has none."""
    new = pl.Series(list(values.values()), dtype=dtype)
    return PREVIOUS.replace_strict(pl.Series(list(values)), new, default=None, return_dtype=dtype)


def _is_among(numbers: pl.Expr, wanted: list[int]) -> pl.Expr:
    return numbers.is_in(pl.Series(wanted, dtype=pl.Int64).implode())

"""What each input adds to a row's equation, and the reasons that follow from that."""

import numpy as np
import polars as pl

from frametree.model import formula as form
from frametree.model.leaves import equations_of
from frametree.model.model import Model
from frametree.model.predict import in_batches, leaf_ids, regressors_of
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import RESULT_TIE

_OWN_COLUMNS = ("baseline", "clamp")
_CELLS = 50_000  # at once, which stay in the cache


class Contributions:
    """Each input's part of a row's equation, against that of a typical row.

    What a branch adds for a typical row goes to the column of its split.
    """

    def __init__(self, model: Model, caller: str = "contributions()") -> None:
        self._model = model
        self._equations = equations_of(model.leaves, caller)
        self.names = [column.source for column in model.inputs()]
        coefficients = self._equations.coefficients
        self._typical_inputs = coefficients.fill.clip(coefficients.low, coefficients.high)
        self._typical_terms = coefficients.slopes * self._typical_inputs
        typical = coefficients.intercept + self._typical_terms.sum(axis=1)
        self._baseline = typical[0]

        steps = np.zeros((len(typical), len(self.names)))
        for node, split in model.splits.items():
            index = self.names.index(split.tests[0].column.source)
            children = [node + 1, model.shape.right[node]]
            steps[children, index] = typical[children] - typical[node]
        self._by_path = model.shape.sum_down(steps)

        self._is_of_input = np.zeros((len(coefficients.fill), len(self.names)))
        for position, column in model.regressors().items():
            self._is_of_input[position, self.names.index(column.source)] = 1

    @property
    def rounding(self) -> float:
        """The size below which a contribution may be only rounding."""
        coefficients = self._equations.coefficients
        return RESULT_TIE * float(coefficients.output_high[0] - coefficients.output_low[0])

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in set(_OWN_COLUMNS) & set(self.names):
            raise FrametreeError(
                f"contributions adds a column {name!r}, which is an input. Rename it."
            )
        contributions = in_batches(self.of_batch, frame)
        return pl.DataFrame(contributions, [*self.names, *_OWN_COLUMNS], orient="row")

    def of_batch(self, frame: pl.DataFrame) -> Array:
        """Return each row's contributions by input, then the baseline and the clamp."""
        leaf = leaf_ids(self._model, frame)
        regressors = regressors_of(self._model, frame)
        n_runs = 1 + regressors.size // _CELLS
        runs = zip(np.array_split(leaf, n_runs), np.array_split(regressors, n_runs), strict=True)
        return np.vstack([self._of_run(*run) for run in runs])

    def _of_run(self, leaf: Array, regressors: Array) -> Array:
        coefficients = self._equations.coefficients
        held = self._equations.held(leaf, regressors)
        slopes = coefficients.slopes[leaf]
        by_term = slopes * (held - self._typical_inputs[leaf])
        by_input = self._by_path[leaf] + by_term @ self._is_of_input
        total = coefficients.intercept[leaf] + np.einsum("ij,ij->i", slopes, held)
        clamp = total.clip(coefficients.output_low[leaf], coefficients.output_high[leaf]) - total
        baseline = np.full(len(leaf), self._baseline)
        return np.column_stack([by_input, baseline, clamp * (not coefficients.extrapolate)])

    def formulas(self) -> list[form.Formula]:
        """Return the formula of each input's contribution."""
        formulas: list[form.Formula] = []
        for index, name in enumerate(self.names):
            positions = np.flatnonzero(self._is_of_input[:, index])
            intercept = self._by_path[:, index] - self._typical_terms[:, positions].sum(axis=1)
            total = self._equations.partial_sum(intercept, positions.tolist())
            formulas.append(form.Named("reasons", (name, "adds"), total))
        return formulas


class Reasons:
    """The inputs that raise a row's prediction most, or its probability of a class."""

    def __init__(self, model: Model, top: int, label: object) -> None:
        self._contributions = Contributions(model, 'The output "reasons"')
        self._top = top
        # The equation is the log-odds of the focus class, which the other class lowers.
        shown = model.target_type.shown_output
        self._is_reversed = shown(label) != shown(None)

    @property
    def _columns(self) -> list[str]:
        return [f"reason_{place + 1}" for place in range(self._top)]

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = pl.Series([None, *self._contributions.names], dtype=pl.String)
        positions = in_batches(self._positions, frame)
        by_place = zip(self._columns, positions.T, strict=True)
        return pl.DataFrame({name: texts.gather(position) for name, position in by_place})

    def _positions(self, frame: pl.DataFrame) -> Array:
        """Return by row and place the position of the input from 1, or 0 if no more raise it."""
        by_input = self._contributions.of_batch(frame)[:, : -len(_OWN_COLUMNS)]
        floor = np.full(frame.height, self._contributions.rounding)
        left = np.column_stack([floor, -by_input if self._is_reversed else by_input])
        positions = np.empty((frame.height, self._top), np.int32)
        for place in range(self._top):
            positions[:, place] = left.argmax(axis=1)
            left[np.arange(frame.height), positions[:, place]] = 0
            left[:, 0] = floor
        return positions

    def formulas(self) -> dict[str, form.Formula]:
        names = tuple(self._contributions.names)
        values = self._contributions.formulas()
        if self._is_reversed:
            values = [form.Negative(value) for value in values]
        formulas: dict[str, form.Formula] = dict.fromkeys(self._columns, form.Constant(None))
        taken: tuple[form.Formula, ...] = ()
        for place, column in enumerate(self._columns[: len(names)], start=1):
            greatest = form.ArgMax(tuple(values), self._contributions.rounding, taken)
            position = form.Named("reasons", ("place", str(place)), greatest)
            formulas[column] = form.TextAt(position, names)
            taken += (position,)
        return formulas

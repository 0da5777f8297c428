"""Each row's chance of surviving to some times."""

from typing import Any

import numpy as np
import polars as pl

from frametree.model import formula as form
from frametree.model.model import Model
from frametree.model.predict import leaf_ids, predictions
from frametree.runtime.errors import FrametreeError
from frametree.targets.figures import require_survival

_MOST_HAZARD = 700.0  # PostgreSQL fails on an exponential that is too small for a double


class SurvivalShares:
    """The shares surviving: by the curve of a row's leaf, or by a scorecard's baseline."""

    def __init__(self, model: Model, at: Any, caller: str = "survival()") -> None:
        self._model = model
        self._figures = require_survival(model.figures, caller)
        settled = self._figures.target_type.settled
        if model.regressors() and settled.get("nodes") != model.table.height:
            raise FrametreeError(
                "This scorecard's baseline curve is that of a larger tree. Call refit(data) first."
            )
        self._times = self._figures.named_times(at)
        if not self._times:
            raise FrametreeError("at must have a time.")
        nearest = model.shape.nearest(model.array("rows") > 0)  # a refit may leave a leaf empty
        curves = model.table["curve"][nearest]
        self._by_node = self._figures.surviving(curves, self._times.values())
        self._medians = model.table["median"][nearest]
        self._last_times = self._figures.last_times(curves)

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return a column for each time, and the median."""
        leaf = leaf_ids(self._model, frame)
        if not self._model.regressors():
            shares = {name: shares[leaf] for name, shares in self._by_node.items()}
            return pl.DataFrame(shares | {"median": self._medians[leaf]}, nan_to_null=True)
        hazard = predictions(self._model, frame).to_series().to_numpy()
        last_time = self._last_times[leaf]
        columns = self._figures.surviving_by_hazard(hazard, last_time, self._times.values())
        return pl.DataFrame(columns, nan_to_null=True)

    def formulas(self) -> dict[str, form.Formula]:
        """Return the formula for each time."""
        if not self._model.regressors():
            return {name: form.coefficient(shares) for name, shares in self._by_node.items()}
        times = zip(self._by_node, self._times.values(), strict=True)
        return {name: self._by_hazard(time) for name, time in times}

    def _by_hazard(self, time: float) -> form.Formula:
        model = self._model
        power = self._figures.target_type.settled["power"]
        relative = form.Power(model.leaves.formula(model.shape), power)
        hazard = form.Product((form.Constant(self._figures.baseline_hazard(time)), relative))
        share = form.Exp(form.Negative(form.Clamp(hazard, None, form.Constant(_MOST_HAZARD))))
        is_known = time <= self._last_times
        if is_known.all():
            return share
        one_if_known = form.coefficient(np.where(is_known, 1.0, 0.0))
        return form.Choice(form.Exceeds(one_if_known, 0.0), share, form.Constant(None))

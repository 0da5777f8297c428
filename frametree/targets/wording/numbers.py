"""The wording of numbers and of counts."""

from typing import ClassVar

import numpy as np

from frametree.runtime.wording import amount_text
from frametree.targets.figures import Observed
from frametree.targets.numbers import Numbers
from frametree.targets.wording.base import Cells, Wording, cell, error_text


class NumberWording(Wording[Numbers]):
    title: ClassVar = "Regression"

    @property
    def _is_least_squares(self) -> bool:
        return bool(self.target_type.options["criterion"] == "squared_error")

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        if held_out is None:
            return {}
        return {
            "observed": cell(training.mean, amount_text),
            "held out": cell(held_out.mean, amount_text),
        }

    def score_text(
        self, loss: float, constant_loss: float, weight: float, error: float = 0.0
    ) -> str:
        if self._is_least_squares:
            return f"R² {1 - loss / constant_loss:z.3f}{error_text(error / constant_loss, '.3f')}"
        return super().score_text(loss, constant_loss, weight, error)

    def training_text(self, error_share: float, training: str) -> list[str]:
        if self._is_least_squares:
            return [f"{training} R² {1 - error_share:.3f}"]
        return super().training_text(error_share, training)


class CountWording(NumberWording):
    def node_text(self, observed: Observed, node: int, label: object, is_leaf: bool) -> str:
        exposure = observed.weight[node]
        events = np.nan_to_num(observed.mean[node]) * exposure
        return f", events {amount_text(events)}, exposure {amount_text(exposure)}"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        return super().cells(training, held_out, label) | {
            "events": cell(training.events, amount_text),
            "exposure": cell(training.weight, amount_text),
        }

    def prediction_name(self, label: object) -> str:
        columns = self.target_type.column, *self.target_type.companion_columns
        return " / ".join(column.name for column in columns)

    def raw_prediction_name(self) -> str:
        return f"log of {self.prediction_name(None)}"

    def gains_axes(self, label: object) -> tuple[str, str]:
        rows, captured = super().gains_axes(label)
        return "exposure" if self.target_type.options["exposure"] else rows, captured

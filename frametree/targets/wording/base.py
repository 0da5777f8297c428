"""What the outline, the pictures and the plots need to say of a type of target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.wording import number_text
from frametree.targets.figures.base import Observed, T
from frametree.targets.rows import Outcomes

Cells = dict[str, Callable[[int], str]]  # by heading, a function that gives a node's cell


@dataclass(frozen=True)
class Wording(ABC, Generic[T]):
    """Words figures for people. `label` is the user's `label=`, which picks the class to show."""

    title: ClassVar[str]

    target_type: T

    # Of a node

    def value_text(self, value: float, digits: int) -> str:
        """Word a leaf's constant prediction."""
        return number_text(value, digits)

    def node_text(self, observed: Observed, node: int, label: object, is_leaf: bool) -> str:
        """Word the figures that follow a node's count of rows in the outline."""
        return ""

    @abstractmethod
    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        """Return the columns of a picture's table that come before the count of rows."""

    def class_name(self, label: object) -> str | None:
        """Name the class whose rate every node shows, as it reads after that rate, if any does."""
        self.target_type.shown_output(label)  # which refuses a label that does not suit
        return None

    # Of the whole tree

    def score_text(
        self, loss: float, constant_loss: float, weight: float, error: float = 0.0
    ) -> str:
        """Word a score, from the total loss of the tree and of one constant over this weight.

        `error` is the loss's standard error, if it is to be shown. The text ends in a comma if its
        last words are an aside, since the sentence goes on.
        """
        return f"loss {share_text(loss, constant_loss, error)} of the root's,"

    def training_text(self, error_share: float, training: str) -> list[str]:
        """Word the fit of constant leaves, from the share of the root's error that they leave."""
        return [f"{error_share:.0%} of the root's {training} error"]

    def description(self, table: pl.DataFrame) -> list[str]:
        """Return the lines that `describe` gives to the target."""
        return []

    def adjustments(self) -> list[str]:
        """Say why a prediction is not its rows' plain figure, apart from shrinkage."""
        return []

    # Of axes

    def row_sets(self, rows: Outcomes) -> dict[str, Array]:
        """Name the sets of rows that a plot must tell apart, such as the arms, with their masks."""
        return {"": np.ones(len(rows.target), bool)}

    def prediction_name(self, label: object) -> str:
        return self.target_type.column.name

    def raw_prediction_name(self) -> str:
        """Name what an equation's terms add up to."""
        return self.prediction_name(None)

    def gains_axes(self, label: object) -> tuple[str, str]:
        """Name the horizontal and the vertical axis of the gains curve."""
        return "rows", f"share of {self.target_type.column.name} captured"


def cell(values: Array, text: Callable[[float], str]) -> Callable[[int], str]:
    """Return a column of a picture's table, which words only the nodes that are drawn."""
    return lambda node: text(values[node])


def error_text(error: float, form: str) -> str:
    """Return a standard error as it follows a figure, or nothing if it would show as 0."""
    text = format(error, form)
    return f" ± {text}" if float(text.removesuffix("%")) else ""


def share_text(loss: float, constant_loss: float, error: float) -> str:
    return f"{loss / constant_loss:.0%}{error_text(error / constant_loss, '.0%')}"

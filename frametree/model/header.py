"""Everything about a tree that is not a node. The small parts travel as JSON."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.features.feature import KIND_WORDS, Feature, Overrides
from frametree.features.terms import Indicator
from frametree.options import CRITERIA, Task
from frametree.sources.source import Omission
from frametree.targets import Target, target_for
from frametree.targets.classes import Classes
from frametree.text.levels import Matching
from frametree.text.spelling import Spelling


@dataclass(frozen=True)
class Tuning:
    """What the fit chose. Floats are not compared, since they may differ by rounding."""

    min_samples_leaf: int
    shrinkage: float = field(compare=False)
    folds: int = 0
    units: tuple[tuple[str, str], ...] = ()  # that the folds held out whole: a kind and a column
    # On random folds and on periods, if dates explained these rows and no others.
    skill_by_dates: tuple[float, float] | None = field(default=None, compare=False)
    residuals: tuple[float, ...] = field(default=(), compare=False)  # held-out quantiles
    # Of the tree that had them: its rows to a leaf, and its training error for each row.
    validated: tuple[float, float] = field(default=(0.0, 0.0), compare=False)
    least_gain: float | None = field(default=None, compare=False)  # of a scorecard's shared terms
    lacks_events: bool = False  # one fold held them all, so the folds could test nothing
    path: pl.DataFrame | None = field(default=None, compare=False)
    # Whether the path counts wrong labels, and so says nothing of the Brier score.
    is_by_labels: bool = field(default=False, compare=False)


class Baseline(NamedTuple):
    """An input's rows in training."""

    marks: tuple[tuple[Any, int], ...]  # a level and its rows, or a cut and the rows up to it
    present: int
    missing: int


@dataclass(frozen=True)
class Header:
    task: Task
    criterion: str
    leaf: str
    target: Feature = field(compare=False)
    columns: tuple[Feature, ...]  # features and regressors, in name order
    features: tuple[str, ...] = field(compare=False)  # in the order of the source
    regressors: tuple[str, ...]
    fill: tuple[float, ...] = field(compare=False)
    classes: tuple[Any, ...]  # as `to_plain` gives them
    categorical_target: bool = field(compare=False)
    class_weights: tuple[float, ...] = field(compare=False)
    is_balanced: bool = field(compare=False)  # whether those weights follow from the rows
    focus: int | None = field(compare=False)
    is_focus_named: bool = field(compare=False)  # by label=
    costs: tuple[tuple[int, int, float], ...]
    options: dict[str, Any]
    tuning: Tuning
    skipped: dict[str, str] = field(compare=False)
    dropped_target: int = field(compare=False)
    dropped_weight: int = field(compare=False)
    is_edited: bool = field(compare=False)
    omissions: tuple[Omission, ...] = field(compare=False)
    automatic: tuple[str, ...] = field(compare=False, default=())  # options that the fit settled
    amounts: tuple[Feature, ...] = field(compare=False, default=())  # weights, exposures, counts
    implied_class: int | None = field(compare=False, default=None)  # see `Classes`
    flags: tuple[Indicator, ...] = ()  # by regressor, for a scorecard
    settled: dict[str, Any] = field(compare=False, default_factory=dict)  # by the kind of target
    baselines: dict[str, Baseline] = field(compare=False, default_factory=dict)

    @cached_property
    def by_name(self) -> dict[str, Feature]:
        return {column.name: column for column in self.columns}

    def target_type(self, stored: pl.DataType) -> Target:
        """Given the type of the `value` column."""
        if self.task == "regression":
            return target_for(self.target, self.options, self.settled)
        return Classes(
            self.target,
            self.options,
            self.settled,
            classes=self._labels(stored),
            class_weights=np.array(self.class_weights, np.float64).reshape(len(self.classes)),
            listed_costs=self.costs,
            focus=self.focus,
            is_focus_named=self.is_focus_named,
            is_balanced=self.is_balanced,
            is_validated_by_labels=self.tuning.is_by_labels,
            implied_class=self.implied_class,
        )

    def _labels(self, stored: pl.DataType) -> pl.Series:
        labels = pl.Series(self.classes, dtype=stored if stored.is_integer() else None).cast(stored)
        if self.categorical_target and stored == pl.String:
            is_ordered = self.target.kind == "ordered"
            return labels.cast(pl.Enum(self.target.levels) if is_ordered else pl.Categorical)
        return labels

    def to_json(self) -> str:
        """Without the levels and the pruning path, which can be large."""
        return json.dumps(self, default=_small_fields, allow_nan=False)

    @classmethod
    def from_json(
        cls, text: str | bytes, levels: dict[str, list[str]], path: pl.DataFrame | None
    ) -> "Header":
        found = _with_tuples(json.loads(text))
        found["target"] = _column(found["target"], levels)
        found["columns"] = tuple(_column(column, levels) for column in found["columns"])
        found["amounts"] = tuple(_column(column, {}) for column in found["amounts"])
        found["tuning"] = Tuning(**_with_tuples(found["tuning"]), path=path)
        found["baselines"] = {
            n: Baseline(*_tuples(b)) for n, b in found.get("baselines", {}).items()
        }
        found["omissions"] = tuple(Omission(*omission) for omission in found["omissions"])
        header = cls(**found)
        if header.criterion not in CRITERIA[header.task]:
            raise ValueError(f"unknown criterion {header.criterion!r}")
        return header


def to_plain(labels: pl.Series) -> tuple[Any, ...]:
    """Labels as JSON values. Casting these to the type of the `value` column restores them."""
    return tuple(labels.cast(pl.String) if labels.dtype.is_decimal() else labels.to_physical())


def _small_fields(value: Any) -> dict[str, Any]:
    """A column leaves out what it has by default, since a table may have thousands."""
    is_brief = isinstance(value, Feature | Matching | Spelling | Overrides)
    return {
        entry.name: own
        for entry in dataclasses.fields(value)
        if entry.name not in ("levels", "path")
        and ((own := getattr(value, entry.name)) != entry.default or not is_brief)
    }


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _column(found: dict[str, Any], levels: dict[str, list[str]]) -> Feature:
    if found["kind"] not in KIND_WORDS:
        raise ValueError(f"unknown kind of column {found['kind']!r}")
    feature = Feature(**_with_tuples(found))
    spelling = found.get("spelling") and Spelling(**found["spelling"])
    if spelling and spelling.kind != feature.raw.kind:
        raise ValueError(f"column {feature.name!r} is spelled as another kind")
    return dataclasses.replace(
        feature,
        levels=tuple(levels.get(feature.name, ())),
        spelling=spelling,
        matcher=Matching(**_with_tuples(found.get("matcher", {}))),
        overrides=Overrides(**found.get("overrides", {})),
    )


def _with_tuples(found: dict[str, Any]) -> dict[str, Any]:
    return {name: _tuples(value) for name, value in found.items()}

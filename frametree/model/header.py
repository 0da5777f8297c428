"""Everything about a tree that is not a node. All but the levels and the path travel as JSON."""

import dataclasses
import json
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.features.feature import KIND_WORDS, Feature, Overrides
from frametree.features.terms import Indicator
from frametree.model.validation import Score
from frametree.options import CRITERIA, Task
from frametree.sources.source import Omission
from frametree.targets import Target, target_for
from frametree.targets.classes import Classes
from frametree.text.levels import Matching
from frametree.text.spelling import Spelling


class ValidatedTree(NamedTuple):
    """The tree whose held-out residuals were kept, by which an edited tree's are rescaled."""

    rows_per_leaf: float = 0.0
    error_per_row: float = 0.0  # in training


@dataclass(frozen=True)
class Tuning:
    """What the fit chose. Floats are not compared, since they may differ by rounding."""

    min_samples_leaf: int  # the leaf size that the tree was grown with
    shrinkage: float = field(compare=False)  # its strength, in rows
    folds: int = 0  # how many cross-validated the tree
    # By fold scheme: the groups that it held out whole, such as "periods", and their column.
    units: tuple[tuple[str, str], ...] = ()
    # The held-out scores of the tree that the folds chose, which had `scored_leaves` leaves.
    scores: tuple[Score, ...] = field(default=(), compare=False)
    scored_leaves: int = field(default=0, compare=False)
    # The skill on random folds and on periods, if dates explained these rows and no others.
    skill_by_dates: tuple[float, float] | None = field(default=None, compare=False)
    # The quantiles of the scaled held-out residuals, from which prediction intervals come.
    residuals: tuple[float, ...] = field(default=(), compare=False)
    validated: ValidatedTree = field(default=ValidatedTree(), compare=False)
    # What a term had to gain to join a scorecard's shared equation.
    least_gain: float | None = field(default=None, compare=False)
    lacks_events: bool = False  # whether one fold held every event, so that none could be tested
    # The pruning path, with the cross-validated error of each subtree.
    path: pl.DataFrame | None = field(default=None, compare=False)
    # Whether the path counts wrong labels, and so says nothing of the Brier score.
    is_by_labels: bool = field(default=False, compare=False)


class Baseline(NamedTuple):
    """The distribution of an input in training, with which new rows are compared."""

    marks: tuple[tuple[Any, int], ...]  # a level and its rows, or a cut and the rows up to it
    present: int  # the rows that had a value
    missing: int  # and those that had none
    # For a number: at or past these, a value is far beyond the range of training.
    fences: tuple[float, float] | None = None
    # For a column with too many levels to list: the `fingerprint` and the rows of each common one,
    # how many of as many new rows should have other levels, and the most that any other had.
    fingerprints: tuple[tuple[int, int], ...] = ()
    rare_rows: int = 0
    most_rare_rows: int = 0


def fingerprint(key: str) -> int:
    """Return 20 bits of a level's hash. They tell a new level from training's, but spell none."""
    return zlib.crc32(key.encode("utf-8", "surrogatepass")) >> 12


@dataclass(frozen=True)
class Header:
    """A tree's columns, target and options. The fields' names are those of the saved JSON."""

    task: Task  # regression or classification
    criterion: str  # that the splits were chosen by
    leaf: str  # "constant", "linear" or "scorecard"
    target: Feature = field(compare=False)  # the target's column, and how it is read
    columns: tuple[Feature, ...]  # the features and regressors, in name order
    features: tuple[str, ...] = field(compare=False)  # their columns, in the source's order
    regressors: tuple[str, ...]  # the column of each coefficient; a scorecard may repeat one
    fill: tuple[float, ...] = field(compare=False)  # by regressor: what replaces a missing value
    classes: tuple[Any, ...]  # the labels, as `to_plain` gives them; none for regression
    categorical_target: bool = field(compare=False)  # whether it was a Categorical or an Enum
    class_weights: tuple[float, ...] = field(compare=False)  # by class: its rows' factor
    is_balanced: bool = field(compare=False)  # whether those weights follow from the rows
    focus: int | None = field(compare=False)  # the index of the class whose rate is reported
    is_focus_named: bool = field(compare=False)  # whether label= chose that class
    costs: tuple[tuple[int, int, float], ...]  # each a true class, a predicted class and a cost
    options: dict[str, Any]  # of the fit, by name
    tuning: Tuning  # what the fit chose where the options left it free
    skipped: dict[str, str] = field(compare=False)  # the unusable columns, each with its type
    dropped_target: int = field(compare=False)  # the rows left out for a missing target
    dropped_weight: int = field(compare=False)  # and those left out for a weight of 0
    is_edited: bool = field(compare=False)  # whether it was refitted, or changed by hand
    omissions: tuple[Omission, ...] = field(compare=False)  # a file's rows that were not data
    automatic: tuple[str, ...] = field(compare=False, default=())  # options that the fit settled
    # The columns of weights, exposures, counts and entry times, as they are read.
    amounts: tuple[Feature, ...] = field(compare=False, default=())
    # In a model from format 1 or 2: the class that shap and monotone mean, in place of the focus.
    implied_class: int | None = field(compare=False, default=None)
    flags: tuple[Indicator, ...] = ()  # by regressor of a scorecard: its indicator, if it is one
    # The least and greatest values that an interval may reach, where the target has such bounds.
    bounds: tuple[float | None, float | None] = field(compare=False, default=(None, None))
    # What the target type learned in the fit, under names that it chooses.
    settled: dict[str, Any] = field(compare=False, default_factory=dict)
    # By input: its distribution in training.
    baselines: dict[str, Baseline] = field(compare=False, default_factory=dict)

    @cached_property
    def by_name(self) -> dict[str, Feature]:
        return {column.name: column for column in self.columns}

    @property
    def held_out_whole(self) -> tuple[tuple[str, str], ...]:
        """What the fit's folds held out whole, or would have: each scheme with its column."""
        named = (self.options["groups"], self.options["folds"])
        return self.tuning.units or tuple(
            ("groups", name) for name in named if isinstance(name, str)
        )

    def target_type(self, stored: pl.DataType) -> Target:
        """Return the tree's `Target`. `stored` is the type of the `value` column."""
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
        """Return the classes in the type that the target had."""
        labels = pl.Series(self.classes, dtype=stored if stored.is_integer() else None).cast(stored)
        if self.categorical_target and stored == pl.String:
            is_ordered = self.target.kind == "ordered"
            return labels.cast(pl.Enum(self.target.levels) if is_ordered else pl.Categorical)
        return labels

    def to_json(self) -> str:
        """Return the header as JSON, without the levels and the path, which can be large."""
        return json.dumps(self, default=_small_fields, allow_nan=False)

    @classmethod
    def from_json(
        cls, text: str | bytes, levels: dict[str, list[str]], path: pl.DataFrame | None
    ) -> "Header":
        """Read what `to_json` wrote, and put back the levels, by column, and the path."""
        saved = _with_tuples(json.loads(text))
        saved["target"] = _column(saved["target"], levels)
        saved["columns"] = tuple(_column(column, levels) for column in saved["columns"])
        saved["amounts"] = tuple(_column(column, {}) for column in saved["amounts"])
        tuning = _with_tuples(saved["tuning"])
        tuning["scores"] = tuple(Score(*score) for score in tuning.get("scores", ()))
        tuning["validated"] = ValidatedTree(*tuning.get("validated", ()))
        saved["tuning"] = Tuning(**tuning, path=path)
        saved["baselines"] = {
            name: Baseline(*_tuples(baseline))
            for name, baseline in saved.get("baselines", {}).items()
        }
        saved["omissions"] = tuple(Omission(*omission) for omission in saved["omissions"])
        header = cls(**saved)
        if header.criterion not in CRITERIA[header.task]:
            raise ValueError(f"unknown criterion {header.criterion!r}")
        return header


def to_plain(labels: pl.Series) -> tuple[Any, ...]:
    """Return labels as JSON values. A cast to the type of the `value` column restores them."""
    return tuple(labels.cast(pl.String) if labels.dtype.is_decimal() else labels.to_physical())


def _small_fields(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass that go to JSON.

    A column's description leaves out its defaults, since a table may have thousands of columns.
    """
    omits_defaults = isinstance(record, Feature | Matching | Spelling | Overrides)
    saved = {}
    for entry in dataclasses.fields(record):
        if entry.name in ("levels", "path"):
            continue
        value = getattr(record, entry.name)
        if not omits_defaults or value != entry.default:
            saved[entry.name] = value
    return saved


def _tuples(value: Any) -> Any:
    """Turn JSON's lists into tuples, at any depth."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _column(saved: dict[str, Any], levels: dict[str, list[str]]) -> Feature:
    """Rebuild a column's description from its JSON and its levels."""
    if saved["kind"] not in KIND_WORDS:
        raise ValueError(f"unknown kind of column {saved['kind']!r}")
    feature = Feature(**_with_tuples(saved))
    spelling = saved.get("spelling") and Spelling(**saved["spelling"])
    if spelling and spelling.kind != feature.raw.kind:
        raise ValueError(f"column {feature.name!r} is spelled as another kind")
    return dataclasses.replace(
        feature,
        levels=tuple(levels.get(feature.name, ())),
        spelling=spelling,
        matcher=Matching(**_with_tuples(saved.get("matcher", {}))),
        overrides=Overrides(**saved.get("overrides", {})),
    )


def _with_tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: _tuples(value) for name, value in saved.items()}

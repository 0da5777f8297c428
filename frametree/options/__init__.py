"""The one definition of the options of a fit.

The command line, the estimators and the saved header all derive from `Options`.
"""

import contextlib
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

import numpy as np
import polars as pl

from frametree.options import checks
from frametree.runtime.errors import FrametreeError, unknown

Name = str | int
Names = Name | Iterable[Name] | pl.Expr
Task = Literal["regression", "classification"]
CriterionName = Literal["squared_error", "absolute_error", "poisson", "gini", "entropy"]

CRITERIA: dict[Task, tuple[str, ...]] = {
    "regression": ("squared_error", "absolute_error", "poisson"),
    "classification": ("gini", "entropy"),
}
_RECODED_FOR = {  # what each is for, its criterion and its kinds of leaf
    "exposure": ("counts", "poisson", ("constant", "scorecard")),
    "event": ("times", "poisson", ("constant", "scorecard")),
    "treatment": ("effects", "squared_error", ("constant",)),
}


class Option(NamedTuple):
    about: str = ""
    check: Callable[[str, Any], None] | None = None
    # How the command line takes it: as one value that this converts, as columns, or as a switch.
    flag: Callable[[str], object] | Literal["columns", "switch"] | None = None
    # Its form in the header, if it is kept.
    saved: Callable[[Any], Any] | None = lambda value: value
    estimators: tuple[Task, ...] = tuple(CRITERIA)


def _option(default: Any, *definition: Any, **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"option": Option(*definition, **more)})


def _count(default: int | None, about: str, smallest: int, **more: Any) -> Any:
    return _option(
        default, about, functools.partial(checks.check_count, smallest=smallest), int, **more
    )


def _choice(default: str | None, *choices: str | None, **more: Any) -> Any:
    about = ", ".join(str(choice).lower() for choice in choices)
    check = functools.partial(checks.check_choice, choices=choices)
    return _option(default, about, check, _number_or_word, **more)


def _column(about: str, **more: Any) -> Any:
    return _option(None, about, checks.check_name, str, saved=_name, **more)


def _name(name: Name | None) -> str | bool | None:
    return name if name is None or name is False else str(name)


def _names(names: Any) -> Any:
    is_many = isinstance(names, Iterable) and not isinstance(names, str)
    return [*map(str, names)] if is_many else _name(names)


def _number_or_word(text: str) -> object:
    for convert in (int, float):
        with contextlib.suppress(ValueError):
            return convert(text)
    return None if text.lower() == "none" else text


def _directions(monotone: Mapping[Any, int] | None) -> dict[str, int]:
    return {str(name): int(sign) for name, sign in (monotone or {}).items()}


# The header's own fields hold the columns, the task and the classes that such options come to.
_NOT_SAVED: dict[str, Any] = {"saved": None}
_FIT_ONLY: dict[str, Any] = {"saved": None, "estimators": ()}
_REGRESSOR: dict[str, Any] = {"estimators": ("regression",)}
_CLASSIFIER: dict[str, Any] = {"saved": None, "estimators": ("classification",)}


@dataclass(frozen=True, repr=False)  # storage_options may hold credentials
class Options:
    """Everything that `fit` takes after the data. docs/options.md gives the meanings."""

    target: Name
    _: KW_ONLY
    features: Names | None = _option(None, "the columns to split on", flag="columns", **_FIT_ONLY)
    exclude: Names | None = _option(None, "columns to leave out", flag="columns", **_FIT_ONLY)
    weight: Name | None = _column("a column of row weights", estimators=())
    exposure: Name | None = _column("a column of exposures, for a target of counts", estimators=())
    event: Name | None = _column("a column of whether the timed event happened", estimators=())
    entry: Name | None = _column("a column of the times at which watching began", estimators=())
    treatment: Name | None = _column("a column of two arms, whose effect is wanted", estimators=())
    control: Any = _option(
        None,
        "the arm to compare with",
        flag=str,
        saved=lambda arm: arm if arm is None else str(arm),
        estimators=(),
    )
    adjust: Names | None = _option(
        None, "columns known before the treatment", flag="columns", saved=_names, estimators=()
    )
    groups: Name | None = _column("a column whose rows share a fold", estimators=())
    time: Name | None = _option(
        "auto",
        "a date column, whose periods are the folds",
        checks.check_name_or_none,
        _number_or_word,
        saved=_name,
    )
    ids: Names | None = _option(
        "auto", "columns that name a row or a person", flag="columns", saved=_names
    )
    count: Name | Literal[False] | None = _option(
        None, "a column of how many rows each stands for", checks.check_name, str, saved=_name
    )
    calendar: bool | Literal["auto"] = _option(
        "auto", "split on hours, weekdays, days and months", checks.check_auto_switch, "switch"
    )
    task: Task | None = _choice(None, *CRITERIA, **_FIT_ONLY)
    leaf: Literal["constant", "linear", "scorecard"] = _choice(
        "constant", "constant", "linear", "scorecard", **_NOT_SAVED
    )
    max_terms: int | None = _count(None, "the most terms in a leaf's equation", 1)
    regressors: Names | None = _option(
        None, "for linear leaves", flag="columns", **_NOT_SAVED, **_REGRESSOR
    )
    extrapolate: bool = _option(
        False, "let equations leave their range", checks.check_switch, "switch", **_REGRESSOR
    )
    criterion: CriterionName | None = _choice(
        None, *CRITERIA["regression"], *CRITERIA["classification"]
    )
    max_depth: int | None = _count(None, "the root has depth 0", 0)
    max_leaf_nodes: int | None = _count(None, "grow best-first to this many leaves", 1)
    min_samples_leaf: float | None = _option(
        None,
        "the fewest rows in a leaf, or a share of them",
        checks.check_leaf_size,
        _number_or_word,
    )
    min_samples_split: int = _count(2, "the fewest rows in a node that is split", 2)
    min_weight_fraction_leaf: float = _option(
        0.0, "the least share of the weight in a leaf", checks.check_half_or_less, float
    )
    min_gain: float = _option(0.0, "a split's least gain", checks.check_amount, float)
    prune: Literal["cv", "1se", "pessimistic"] | None = _choice(
        "cv", "cv", "1se", "pessimistic", None
    )
    folds: int | str = _option(5, "a count, or a column", checks.check_folds, _number_or_word)
    shrinkage: float | Literal["auto", "cv"] = _option(
        "auto", "a strength, or cv", checks.check_shrinkage, _number_or_word
    )
    category_guard: bool = _option(True, "discount chance gains", checks.check_switch, "switch")
    missing: Literal["learn", "surrogate"] = _choice("learn", "learn", "surrogate")
    label: Any = _option(
        None, "the focus class, or the value that means an event", flag=str, **_CLASSIFIER
    )
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = _option(
        None, "balanced", checks.check_class_weight, str, **_CLASSIFIER
    )
    costs: Mapping[tuple[Any, Any], float] | None = _option(
        None, check=checks.check_costs, **_CLASSIFIER
    )
    monotone: Mapping[Any, int] | None = _option(
        None, check=checks.check_monotone, saved=_directions
    )
    first_split: Name | None = _column("the column that the root must split on")
    memory_limit: int | str | None = _option(None, "as 512MB", checks.check_size, str, **_FIT_ONLY)
    client: Any = _option(None, **_FIT_ONLY)
    storage_options: Mapping[str, Any] | None = _option(None, **_FIT_ONLY)
    seed: int = _count(0, "for the random folds", 0)
    threads: int | None = _count(None, "by default, as many as polars uses", 1, **_NOT_SAVED)
    progress: bool | None = _option(None, "show a bar", checks.check_switch, "switch", **_FIT_ONLY)

    def __post_init__(self) -> None:
        checks.check_name("target", self.target)
        for name, option in DEFINITIONS.items():
            if isinstance(value := getattr(self, name), np.generic):  # as a grid search passes them
                object.__setattr__(self, name, value := value.item())
            if option.check and value is not getattr(Options, name):
                option.check(name, value)
        self._check_recoding()
        self._check_leaf()
        for name, column in (("groups", self.groups), ("time", self.time_column)):
            if column is not None and self.fold_column:
                raise FrametreeError(f"{name}= and a fold column both choose the folds. Give one.")
        if isinstance(self.ids, pl.Expr):
            raise FrametreeError("ids takes names, not a polars selector or expression.")

    def saved(self) -> dict[str, Any]:
        forms = ((name, option.saved) for name, option in DEFINITIONS.items())
        return {name: form(getattr(self, name)) for name, form in forms if form}

    def _check_recoding(self) -> None:
        """Each of these recodes the target for one criterion of regression."""
        given = [name for name in _RECODED_FOR if getattr(self, name) is not None]
        if len(given) > 1:
            raise FrametreeError(f"{given[0]}= and {given[1]}= cannot be combined. Give one.")
        if self.control is not None and self.treatment is None:
            raise FrametreeError("control= names an arm, so it needs treatment=.")
        if self.adjust is not None and self.treatment is None:
            raise FrametreeError(
                "adjust= names columns that effects allow for, so it needs treatment=."
            )
        if self.entry is not None and self.event is None:
            raise FrametreeError("entry= says when watching began, so it needs event=.")
        for name in given:
            what, criterion, leaves = _RECODED_FOR[name]
            is_classes = self.task == "classification" and name != "treatment"
            if self.criterion not in (None, criterion) or is_classes:
                raise FrametreeError(f'{name}= is for {what}, with criterion="{criterion}".')
            if self.leaf not in leaves:
                raise FrametreeError(f'{name}= cannot be combined with leaf="{self.leaf}".')
            for other in ("class_weight", "costs"):
                if getattr(self, other) is not None:
                    raise FrametreeError(f"{name}= cannot be combined with {other}=.")
            object.__setattr__(self, "criterion", criterion)
            object.__setattr__(self, "task", "regression")

    def _check_leaf(self) -> None:
        if self.leaf == "constant" and self.max_terms is not None:
            raise FrametreeError('max_terms= needs leaf="scorecard" or "linear".')
        if self.leaf != "linear":
            if self.regressors is not None or self.extrapolate:
                raise FrametreeError('regressors= and extrapolate= need leaf="linear".')
            if self.leaf == "scorecard" and self.criterion == "absolute_error":
                raise FrametreeError('leaf="scorecard" cannot use criterion="absolute_error".')
        elif self.criterion not in (None, "squared_error"):
            raise FrametreeError(
                f'leaf="linear" fits least squares, so it cannot use criterion={self.criterion!r}.'
            )
        elif self.monotone:
            raise FrametreeError(
                'monotone= cannot be combined with leaf="linear": neighbouring equations can '
                "cross. Use constant or scorecard leaves."
            )

    @property
    def prunes_on_folds(self) -> bool:
        return self.prune in ("cv", "1se")

    @property
    def shrinks_on_folds(self) -> bool:
        return self.shrinkage == "cv" or (self.shrinkage == "auto" and self.prunes_on_folds)

    @property
    def uses_folds(self) -> bool:
        return self.prunes_on_folds or self.shrinks_on_folds

    @property
    def time_column(self) -> str | None:
        return None if self.time in ("auto", None) else str(self.time)

    @property
    def id_columns(self) -> list[str]:
        names = _names(self.ids)
        return [] if names in (None, "auto") else names if isinstance(names, list) else [str(names)]

    @property
    def given_shrinkage(self) -> float:
        return 0.0 if isinstance(self.shrinkage, str) else float(self.shrinkage)

    @property
    def uses_calendar(self) -> bool:
        return self.prunes_on_folds if self.calendar == "auto" else bool(self.calendar)

    def leaf_rows(self, rows: int) -> int:
        size = self.min_samples_leaf or 1
        return math.ceil(size * rows) if size < 1 else int(size)

    def criterion_for(self, task: Task) -> str:
        """A given min_gain is in Gini's units, as it is without cross-validation."""
        by_entropy = task == "classification" and self.prunes_on_folds and not self.min_gain
        return self.criterion or ("entropy" if by_entropy else CRITERIA[task][0])

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory_limit is None else checks.parse_bytes(self.memory_limit)

    @property
    def fold_column(self) -> str | None:
        return self.folds if isinstance(self.folds, str) else None


DEFINITIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Options) if field.metadata
}

COLUMN_OPTIONS = (
    *("target", "features", "exclude", "weight", "exposure", "groups", "regressors", "folds"),
    *("monotone", "first_split", "time", "ids", "count", "event", "treatment"),
    *("entry", "adjust"),
)


def _check_names(names: Iterable[str]) -> None:
    known = [field.name for field in dataclasses.fields(Options)]
    for name in names:
        if name not in known:
            raise unknown("option", name, known)


def options_from(**given: Any) -> Options:
    _check_names(given)
    return Options(**given)


P = ParamSpec("P")
S = TypeVar("S")
R = TypeVar("R")


def _spread(
    make: Callable[P, Options],
) -> Callable[[Callable[[S, Options], R]], Callable[Concatenate[S, P], R]]:
    parameters = inspect.signature(make).parameters

    def decorate(function: Callable[[S, Options], R]) -> Callable[Concatenate[S, P], R]:
        own = inspect.signature(function)
        first = next(iter(own.parameters.values()))
        signature = own.replace(parameters=[first, *parameters.values()])

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> R:
            _check_names(kwargs.keys() - {first.name})
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise FrametreeError(f"{function.__name__}(): {error}.") from None
            return function(given.pop(first.name), Options(**given))

        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


takes_options = _spread(Options)
"""Turns `f(subject, options)` into `f(subject, target, *, features=..., ...)` for editors too."""

"""The options of a fit: their defaults, checks, command-line flags and saved forms.

The command line and the saved header derive from `Options`. `fit`, the accessor and the
estimators write their signatures out for editors, and a test holds those to `Options`.
"""

import contextlib
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from frametree.options import checks, combinations
from frametree.runtime.errors import FrametreeError, unknown

Name = str | int
Names = Name | Iterable[Name] | pl.Expr
Task = Literal["regression", "classification"]
CriterionName = Literal["squared_error", "absolute_error", "poisson", "gini", "entropy"]

CRITERIA: dict[Task, tuple[str, ...]] = {
    "regression": ("squared_error", "absolute_error", "poisson"),
    "classification": ("gini", "entropy"),
}
# Each of these options recodes the target as a regression with this criterion.
_RECODED_CRITERIA = {"exposure": "poisson", "event": "poisson", "treatment": "squared_error"}
# The options that count as a trait whenever they are not None.
_TRAITS_IF_GIVEN = (
    *_RECODED_CRITERIA,
    *("control", "adjust", "entry", "groups"),
    *("max_terms", "regressors", "label", "class_weight", "costs"),
)


def _unchanged(value: Any) -> Any:
    return value


class Option(NamedTuple):
    """What the package knows of one option, besides its type and its default."""

    # The help text of its command-line flag.
    about: str = ""
    # Given the option's name and a value other than the default, this raises if the value is bad.
    check: Callable[[str, Any], None] | None = None
    # How the command line takes it: as one value that this converts, as columns, as a switch,
    # or (None) not at all.
    flag: Callable[[str], object] | Literal["columns", "switch"] | None = None
    # This converts a value to its form in the header. None keeps the option out of the header.
    saved: Callable[[Any], Any] | None = _unchanged


def _option(default: Any, about: str = "", **definition: Any) -> Any:
    """Return a dataclass field that carries an `Option`."""
    return dataclasses.field(default=default, metadata={"option": Option(about, **definition)})


def _whole_number(default: int | None, about: str, *, smallest: int, **definition: Any) -> Any:
    """Return the field of an option that is an integer, `smallest` or more."""
    check = functools.partial(checks.check_count, smallest=smallest)
    return _option(default, about, check=check, flag=int, **definition)


def _choice(default: str | None, *, choices: tuple[str | None, ...], **definition: Any) -> Any:
    """Return the field of an option that is one of a few words."""
    about = ", ".join(str(choice).lower() for choice in choices)
    check = functools.partial(checks.check_choice, choices=choices)
    return _option(default, about, check=check, flag=_number_or_word, **definition)


def _switch(default: bool | None, about: str, **definition: Any) -> Any:
    """Return the field of an option that is True or False."""
    return _option(default, about, check=checks.check_switch, flag="switch", **definition)


def _column(about: str) -> Any:
    """Return the field of an option that names one column, and by default none."""
    return _option(None, about, check=checks.check_name, flag=str, saved=_saved_name)


def _saved_name(name: Name | None) -> str | bool | None:
    """Return a column's name as text. None and False, which name no column, are kept."""
    return name if name is None or name is False else str(name)


def _saved_names(names: Any) -> Any:
    """Return several columns' names as a list of text, or a single name as text."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return [str(name) for name in names]
    return _saved_name(names)


def _saved_arm(arm: object) -> str | None:
    return None if arm is None else str(arm)


def _saved_directions(monotone: Mapping[Any, int] | None) -> dict[str, int]:
    return {str(name): int(sign) for name, sign in (monotone or {}).items()}


def _number_or_word(text: str) -> object:
    """Convert a command-line value to a number if it is one, and the word "none" to None."""
    for convert in (int, float):
        with contextlib.suppress(ValueError):
            return convert(text)
    return None if text.lower() == "none" else text


@dataclass(frozen=True, repr=False)  # storage_options may hold credentials
class Options:
    """Everything that `fit` takes after the data. The docstring of `fit` gives the meanings.

    An option has `saved=None` if it cannot change the tree, or if the header has a field for what
    it settles, as it has for the features, the task and the classes.
    """

    target: Name
    _: KW_ONLY
    features: Names | None = _option(None, "the columns to split on", flag="columns", saved=None)
    exclude: Names | None = _option(None, "columns to leave out", flag="columns", saved=None)
    weight: Name | None = _column("a column of row weights")
    exposure: Name | None = _column("a column of exposures, for a target of counts")
    event: Name | None = _column("a column of whether the timed event happened")
    entry: Name | None = _column("a column of the times at which watching began")
    treatment: Name | None = _column("a column of two arms, whose effect is wanted")
    control: Any = _option(None, "the arm to compare with", flag=str, saved=_saved_arm)
    adjust: Names | None = _option(
        None, "columns known before the treatment", flag="columns", saved=_saved_names
    )
    groups: Name | None = _column("a column whose rows share a fold")
    time: Name | None = _option(
        "auto",
        "an ordered column, whose periods are the folds",
        check=checks.check_name_or_none,
        flag=_number_or_word,
        saved=_saved_name,
    )
    ids: Names | None = _option(
        "auto", "columns that name a row or a person", flag="columns", saved=_saved_names
    )
    count: Name | Literal[False] | None = _column("a column of how many rows each stands for")
    calendar: bool | Literal["auto"] = _option(
        "auto",
        "split on hours, weekdays, days and months",
        check=checks.check_auto_switch,
        flag="switch",
    )
    task: Task | None = _choice(None, choices=tuple(CRITERIA), saved=None)
    leaf: Literal["constant", "linear", "scorecard"] = _choice(
        "constant", choices=("constant", "linear", "scorecard"), saved=None
    )
    max_terms: int | None = _whole_number(None, "the most terms in a leaf's equation", smallest=1)
    regressors: Names | None = _option(None, "for linear leaves", flag="columns", saved=None)
    extrapolate: bool = _switch(False, "let equations leave their range")
    criterion: CriterionName | None = _choice(
        None, choices=CRITERIA["regression"] + CRITERIA["classification"]
    )
    max_depth: int | None = _whole_number(None, "the root has depth 0", smallest=0)
    max_leaf_nodes: int | None = _whole_number(
        None, "grow best-first to this many leaves", smallest=1
    )
    min_samples_leaf: float | None = _option(
        None,
        "the fewest rows in a leaf, or a share of them",
        check=checks.check_leaf_size,
        flag=_number_or_word,
    )
    min_samples_split: int = _whole_number(2, "the fewest rows in a node that is split", smallest=2)
    min_weight_fraction_leaf: float = _option(
        0.0, "the least share of the weight in a leaf", check=checks.check_half_or_less, flag=float
    )
    min_gain: float = _option(0.0, "a split's least gain", check=checks.check_amount, flag=float)
    prune: Literal["cv", "1se", "pessimistic"] | None = _choice(
        "cv", choices=("cv", "1se", "pessimistic", None)
    )
    folds: int | str = _option(
        5, "a count, or a column", check=checks.check_folds, flag=_number_or_word
    )
    shrinkage: float | Literal["auto", "cv"] = _option(
        "auto", "a strength, or cv", check=checks.check_shrinkage, flag=_number_or_word
    )
    category_guard: bool = _switch(True, "discount chance gains")
    missing: Literal["learn", "surrogate"] = _choice("learn", choices=("learn", "surrogate"))
    label: Any = _option(
        None, "the focus class, or the value that means an event", flag=str, saved=None
    )
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = _option(
        None, "balanced", check=checks.check_class_weight, flag=str, saved=None
    )
    costs: Mapping[tuple[Any, Any], float] | None = _option(
        None, check=checks.check_costs, saved=None
    )
    monotone: Mapping[Any, int] | None = _option(
        None, check=checks.check_monotone, saved=_saved_directions
    )
    first_split: Name | None = _column("the column that the root must split on")
    memory_limit: int | str | None = _option(
        None, "as 512MB", check=checks.check_size, flag=str, saved=None
    )
    client: Any = _option(None, saved=None)
    storage_options: Mapping[str, Any] | None = _option(None, saved=None)
    seed: int = _whole_number(0, "for the random folds", smallest=0)
    threads: int | None = _whole_number(
        None, "by default, as many as polars uses", smallest=1, saved=None
    )
    progress: bool | None = _switch(None, "show a bar", saved=None)

    def __post_init__(self) -> None:
        checks.check_name("target", self.target)
        for name, option in DEFINITIONS.items():
            value = getattr(self, name)
            if isinstance(value, np.generic):  # as a grid search passes them
                value = value.item()
                object.__setattr__(self, name, value)
            is_default = value is getattr(Options, name)
            if option.check and not is_default:
                option.check(name, value)
        self.refuse_incompatible()
        for name, criterion in _RECODED_CRITERIA.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, "criterion", criterion)
                object.__setattr__(self, "task", "regression")
        if isinstance(self.ids, pl.Expr):
            raise FrametreeError("ids takes names, not a polars selector or expression.")

    def saved(self) -> dict[str, Any]:
        """Return the options that the header keeps, each in its saved form."""
        return {
            name: option.saved(getattr(self, name))
            for name, option in DEFINITIONS.items()
            if option.saved
        }

    @property
    def traits(self) -> set[str]:
        """The options that were given, as the table in `combinations.py` names them."""
        traits = {f"{name}=" for name in _TRAITS_IF_GIVEN if getattr(self, name) is not None}
        traits |= {f"{name}=" for name in ("extrapolate", "monotone") if getattr(self, name)}
        for name in ("task", "leaf", "criterion", "missing"):
            traits.add(f'{name}="{getattr(self, name)}"')
        if self.time_column is not None:
            traits.add("time=")
        if self.fold_column:
            traits.add(combinations.FOLD_COLUMN)
        return traits

    def refuse_incompatible(self, *more_traits: str, **details: object) -> None:
        """Refuse options that do not go with each other, or with these traits of the fit."""
        combinations.refuse_incompatible(
            {*self.traits, *more_traits},
            target=str(self.target),
            criterion=self.criterion,
            **details,
        )

    @property
    def has_constant_leaves(self) -> bool:
        return self.leaf == "constant"

    @property
    def has_regressors(self) -> bool:
        """Whether the search fits a linear model to each side of a split."""
        return self.leaf == "linear"

    @property
    def prunes_on_folds(self) -> bool:
        """Whether cross-validation chooses the tree's size."""
        return self.prune in ("cv", "1se")

    @property
    def shrinks_on_folds(self) -> bool:
        """Whether cross-validation chooses the strength of shrinkage."""
        return self.shrinkage == "cv" or (self.shrinkage == "auto" and self.prunes_on_folds)

    @property
    def uses_folds(self) -> bool:
        return self.prunes_on_folds or self.shrinks_on_folds

    @property
    def time_column(self) -> str | None:
        """The column that `time` names, or None if it names none."""
        return None if self.time in ("auto", None) else str(self.time)

    @property
    def id_columns(self) -> list[str]:
        """The columns that `ids` names. Those that "auto" finds are not among them."""
        names = _saved_names(self.ids)
        if names in (None, "auto"):
            return []
        return names if isinstance(names, list) else [str(names)]

    @property
    def given_shrinkage(self) -> float:
        """The strength of shrinkage if it was given as a number, and otherwise 0."""
        return 0.0 if isinstance(self.shrinkage, str) else float(self.shrinkage)

    @property
    def uses_calendar(self) -> bool:
        """Whether the calendar parts of dates and times are features."""
        return self.prunes_on_folds if self.calendar == "auto" else bool(self.calendar)

    def leaf_rows(self, rows: int) -> int:
        """Return `min_samples_leaf` as a number of rows, for a table of `rows` rows."""
        size = self.min_samples_leaf or 1
        return math.ceil(size * rows) if size < 1 else int(size)

    def criterion_for(self, task: Task) -> str:
        """Return the criterion that was given, or else the default for the task.

        Classes default to entropy in a cross-validated fit. A `min_gain` keeps them on Gini, so
        that it is on the same scale with and without cross-validation.
        """
        if self.criterion:
            return self.criterion
        if task == "classification" and self.prunes_on_folds and not self.min_gain:
            return "entropy"
        return CRITERIA[task][0]

    @property
    def memory_bytes(self) -> int | None:
        """`memory_limit` in bytes, or None if there is no limit."""
        return None if self.memory_limit is None else checks.parse_bytes(self.memory_limit)

    @property
    def fold_column(self) -> str | None:
        """The column that `folds` names, or None if it is a number of folds."""
        return self.folds if isinstance(self.folds, str) else None


DEFINITIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Options) if field.metadata
}

# The options whose values may name columns.
COLUMN_OPTIONS = (
    "target",
    "features",
    "exclude",
    "weight",
    "exposure",
    "groups",
    "regressors",
    "folds",
    "monotone",
    "first_split",
    "time",
    "ids",
    "count",
    "event",
    "treatment",
    "entry",
    "adjust",
)


def _check_names(names: Iterable[str]) -> None:
    """Refuse a name that is not an option, and suggest the nearest that is."""
    known = [field.name for field in dataclasses.fields(Options)]
    for name in names:
        if name not in known:
            raise unknown("option", name, known)


def options_from(**values: Any) -> Options:
    """Build `Options`, with a `FrametreeError` in place of a `TypeError` for an unknown name."""
    _check_names(values)
    return Options(**values)


Function = TypeVar("Function", bound=Callable[..., Any])


def explains_wrong_calls(function: Function) -> Function:
    """Make a function that takes the options raise `FrametreeError` for a call that does not fit.

    Python's `TypeError` would not suggest the option that was meant. The function keeps its own
    written signature and docstring, which is what editors and type checkers read.
    """
    signature = inspect.signature(function)
    first_parameter = next(iter(signature.parameters))  # the data, or self

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        _check_names(kwargs.keys() - {first_parameter})
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise FrametreeError(f"{function.__name__}(): {error}.") from None
        return function(*args, **kwargs)

    return cast("Function", checked)

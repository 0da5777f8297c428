"""The options of a fit: their names, defaults and checks."""

import dataclasses
import functools
import inspect
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import numpy as np
import polars as pl

from frametree.errors import FrametreeError, listing, unknown

Name = str | int
Names = Name | Iterable[Name] | pl.Expr
Task = Literal["regression", "classification"]

CRITERIA: dict[Task, tuple[str, ...]] = {
    "regression": ("squared_error", "absolute_error", "poisson"),
    "classification": ("gini", "entropy"),
}
_CHOICES: dict[str, tuple[str | None, ...]] = {
    "task": (None, *CRITERIA),
    "leaf": ("constant", "linear"),
    "criterion": (None, *CRITERIA["regression"], *CRITERIA["classification"]),
    "prune": ("cv", "1se", "pessimistic", None),
    "missing": ("learn", "surrogate"),
}
_SMALLEST_COUNT = {
    "max_depth": 0,
    "max_leaf_nodes": 1,
    "min_samples_leaf": 1,
    "min_samples_split": 2,
    "seed": 0,
    "threads": 1,
}
_BYTES = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_BYTES |= {"KI": 2**10, "MI": 2**20, "GI": 2**30, "TI": 2**40}


@dataclass(frozen=True)
class Options:
    """Everything that `fit` takes after the data. docs/options.md gives the meanings."""

    target: Name
    _: KW_ONLY
    features: Names | None = None
    exclude: Names | None = None
    weight: Name | None = None
    task: Task | None = None
    leaf: Literal["constant", "linear"] = "constant"
    regressors: Names | None = None
    extrapolate: bool = False
    criterion: str | None = None
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | None = None
    min_samples_split: int = 2
    min_weight_fraction_leaf: float = 0.0
    min_gain: float = 0.0
    prune: Literal["cv", "1se", "pessimistic"] | None = "cv"
    folds: int | str = 5
    shrinkage: float | Literal["auto", "cv"] = "auto"
    category_guard: bool = True
    missing: Literal["learn", "surrogate"] = "learn"
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    costs: Mapping[tuple[Any, Any], float] | None = None
    monotone: Mapping[Any, int] | None = None
    first_split: Name | None = None
    memory_limit: int | str | None = None
    client: Any = None
    seed: int = 0
    threads: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.generic):  # as a grid search passes them
                object.__setattr__(self, field.name, value := value.item())
            if value is not field.default:
                _check_value(field.name, value)
        self._check_leaf()

    def _check_leaf(self) -> None:
        if self.leaf == "constant":
            if self.regressors is not None or self.extrapolate:
                raise FrametreeError('regressors= and extrapolate= need leaf="linear".')
        elif self.criterion not in (None, "squared_error"):
            raise FrametreeError(
                f'leaf="linear" fits least squares, so it cannot use criterion={self.criterion!r}.'
            )
        elif self.monotone:
            raise FrametreeError(
                'monotone= cannot be combined with leaf="linear": neighbouring equations can '
                "cross. Use constant leaves."
            )

    @property
    def prunes_on_folds(self) -> bool:
        return self.prune in ("cv", "1se")

    @property
    def shrinks_on_folds(self) -> bool:
        automatic = self.shrinkage == "auto" and self.leaf == "linear" and self.prunes_on_folds
        return automatic or self.shrinkage == "cv"

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory_limit is None else parse_bytes(self.memory_limit)

    @property
    def fold_column(self) -> str | None:
        return self.folds if isinstance(self.folds, str) else None


def check_count(name: str, value: object, smallest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < smallest:
        raise FrametreeError(f"{name} must be a whole number, {smallest} or more, not {value!r}.")


def check_amount(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise FrametreeError(f"{name} must be a finite number, 0 or more, not {value!r}.")


def check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise FrametreeError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def parse_bytes(size: int | str) -> int:
    """
    >>> parse_bytes("512MB"), parse_bytes("1 GiB"), parse_bytes(4096)
    (512000000, 1073741824, 4096)
    """
    match = re.fullmatch(r"(\d+\.?\d*(?:E\+?\d+)?) *([KMGT]I?|)B?", str(size).strip().upper())
    if not match or float(match[1]) <= 0:
        raise FrametreeError(f'memory_limit must be bytes or a size like "512MB", not {size!r}.')
    return math.ceil(float(match[1]) * _BYTES[match[2]])


def _check_value(name: str, value: Any) -> None:
    if name in _CHOICES:
        check_choice(name, value, _CHOICES[name])
    elif name in _SMALLEST_COUNT:
        check_count(name, value, _SMALLEST_COUNT[name])
    elif name in ("target", "weight", "first_split"):
        if value is None or not isinstance(value, Hashable):
            raise FrametreeError(f"{name} must be one column's name, not a {type(value).__name__}.")
    elif name in ("extrapolate", "category_guard", "progress"):
        if not isinstance(value, bool):
            raise FrametreeError(f"{name} must be True or False, not {value!r}.")
    elif name == "folds" and not isinstance(value, str):
        check_count(name, value, 2)
    elif name == "shrinkage" and isinstance(value, str):
        check_choice("shrinkage, unless it is a number,", value, ("auto", "cv"))
    elif name in ("min_gain", "shrinkage"):
        check_amount(name, value)
    elif name == "min_weight_fraction_leaf":
        check_amount(name, value)
        if value > 0.5:
            raise FrametreeError(f"{name} must be at most 0.5, not {value!r}.")
    elif name == "memory_limit":
        parse_bytes(value)
    elif name in _MAPPINGS and not (name == "class_weight" and str(value) == "balanced"):
        _check_mapping(name, value)


_MAPPINGS = {
    "class_weight": '"balanced" or {class: weight}',
    "costs": "{(true, predicted): cost}",
    "monotone": "{column: 1 or -1}",
}


def _check_mapping(name: str, mapping: object) -> None:
    if not isinstance(mapping, Mapping):
        raise FrametreeError(f"{name} must be {_MAPPINGS[name]}, not {mapping!r}.")
    for key, value in mapping.items():
        bad_pair = name == "costs" and not (isinstance(key, tuple) and len(key) == 2)
        if bad_pair or (name == "monotone" and value not in (1, -1)):
            raise FrametreeError(f"{name} must be {_MAPPINGS[name]}, not {{{key!r}: {value!r}}}.")
        if name != "monotone":
            check_amount(f"{name}[{key!r}]", value)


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

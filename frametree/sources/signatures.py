"""Gives `storage_options` to each method that takes data, and says what its answer will be."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import pandas as pd
import polars as pl

from frametree.sources.inputs import Data, located
from frametree.sources.locations import PathLike, StorageOptions

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
Pandas = TypeVar("Pandas", covariant=True)
_Lazy = pl.LazyFrame | PathLike | Sequence[PathLike]


# A ParamSpec cannot gain a keyword, so a call with storage_options has an overload of its own.
class Reads(Protocol[P, R]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: Any, storage_options: StorageOptions, **kwargs: Any) -> R: ...


class Answers(Protocol[P, R, Pandas]):
    @overload
    def __call__(self, data: pl.DataFrame, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, data: _Lazy, *args: P.args, **kwargs: P.kwargs) -> pl.LazyFrame: ...
    @overload
    def __call__(self, data: pd.DataFrame, *args: P.args, **kwargs: P.kwargs) -> Pandas: ...
    @overload
    def __call__(self, data: Data, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(
        self, data: _Lazy, *args: Any, storage_options: StorageOptions, **kwargs: Any
    ) -> pl.LazyFrame: ...


def reads(method: Callable[Concatenate[Any, P], R]) -> Reads[P, R]:
    signature = inspect.signature(method)
    (name,) = signature.parameters.keys() & {"data", "validation"}

    @functools.wraps(method)
    def call(*args: Any, storage_options: StorageOptions = None, **kwargs: Any) -> R:
        if storage_options is not None:
            given = signature.bind(*args, **kwargs)
            given.arguments[name] = located(given.arguments.get(name), storage_options)
            args, kwargs = given.args, given.kwargs
        return method(*args, **kwargs)

    added = inspect.signature(call, follow_wrapped=False).parameters["storage_options"]
    parameters = sorted([*signature.parameters.values(), added], key=lambda own: own.kind)
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return cast("Reads[P, R]", call)


def gives_series(
    method: Callable[Concatenate[Any, Data, P], Any],
) -> "Answers[P, pl.Series, pd.Series[Any]]":
    return cast("Answers[P, Any, Any]", reads(method))


def gives_frame(
    method: Callable[Concatenate[Any, Data, P], Any],
) -> Answers[P, pl.DataFrame, pd.DataFrame]:
    return cast("Answers[P, Any, Any]", reads(method))

"""Score one row, given as a dict, by the same code that `to_python` writes."""

import weakref
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from frametree.export.python import to_python
from frametree.model.model import Model
from frametree.runtime.errors import FrametreeError

_FOREIGN = np.number, np.bool_, pd.Period, pd.Interval  # types that the generated code cannot read
_MODULES: weakref.WeakKeyDictionary[Model, dict[str, Any]] = weakref.WeakKeyDictionary()


def is_row(data: object) -> bool:
    """Tell whether this is a dict of single values, and not a dict of columns."""
    values = data.values() if isinstance(data, Mapping) else ()
    return any(isinstance(value, str) or not isinstance(value, Sized) for value in values)


def answer(model: Model, function: str, row: Mapping[Any, Any]) -> Any:
    """Call a function of the model's generated module on the row. The module is built once."""
    if model not in _MODULES:
        module: dict[str, Any] = {}
        exec(to_python(model), module)  # our own source, which holds the tree's text as literals
        _MODULES[model] = module
    if function == "predict_proba":
        model.target_type.class_names()  # which refuses if there are none
    plain = {
        str(name): _plain(value) if isinstance(value, _FOREIGN) else value
        for name, value in row.items()
    }
    try:
        return _MODULES[model][function](plain)
    except ValueError as error:
        raise FrametreeError(str(error)) from None


def _plain(value: Any) -> Any:
    """Convert a numpy or pandas value as a frame's column of such values would be read."""
    if isinstance(value, pd.Period):
        return value.to_timestamp()
    return str(value) if isinstance(value, pd.Interval) else value.item()

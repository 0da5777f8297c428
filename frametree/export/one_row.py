"""Score one row, given as a dict, by the same code that `to_python` writes."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from frametree.export.python import module_for, to_python
from frametree.features.feature import Feature
from frametree.model import frames
from frametree.model.frames import Answer, Compute
from frametree.model.model import Model
from frametree.model.outputs import Request, RulesOf, output_of
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data

_FOREIGN = np.number, np.bool_, pd.Period, pd.Interval  # types that the generated code cannot read
_MODULES: weakref.WeakKeyDictionary[Model, dict[str, Any]] = weakref.WeakKeyDictionary()
_OUTPUTS: weakref.WeakKeyDictionary[Model, dict[str, Any]] = weakref.WeakKeyDictionary()
_MOST_REQUESTS = 16


def is_row(data: object) -> bool:
    """Tell whether this is a dict of single values, and not a dict of columns."""
    values = data.values() if isinstance(data, Mapping) else ()
    return any(isinstance(value, str) or not isinstance(value, Sized) for value in values)


def answer(model: Model, function: str, row: Mapping[Any, Any]) -> Any:
    """Call a function of the model's generated module on the row. The module is built once."""
    if model not in _MODULES:
        _MODULES[model] = _run(to_python(model))
    if function == "predict_proba":
        model.target_type.class_names()  # which refuses if there are none
    return _call(_MODULES[model][function], row)


def outputs(model: Model, request: Request, rules_of: RulesOf, row: Mapping[Any, Any]) -> Any:
    """Return the row's outputs, by column. The code for the last few requests is kept."""
    if isinstance(request.at, Iterable) and not isinstance(request.at, str):
        request = request._replace(at=list(request.at))  # since an iterator's repr is no key
    compiled = _OUTPUTS.setdefault(model, {})
    key = repr(request)
    entry = compiled.get(key)
    if entry is None:
        output = output_of(model, request, rules_of)
        entry = list(output.formulas), _run(module_for(model, output))["outputs"]
        if len(compiled) >= _MOST_REQUESTS:
            compiled.clear()
        compiled[key] = entry
    names, function = entry
    return dict(zip(names, _call(function, row), strict=True))


def or_frame(data: Data, columns: Sequence[Feature], compute: Compute, shape: Answer) -> Any:
    """Answer as `frames.answer` does, and one row by a dict. It is for what has no formula."""
    if not is_row(data):
        return frames.answer(data, columns, compute, shape)
    return frames.answer([data], columns, compute, shape).row(0, named=True)


def _run(source: str) -> dict[str, Any]:
    module: dict[str, Any] = {}
    exec(source, module)  # our own source, which holds the tree's text as literals
    return module


def _call(function: Callable[[dict[str, Any]], Any], row: Mapping[Any, Any]) -> Any:
    plain = {
        str(name): _plain(value) if isinstance(value, _FOREIGN) else value
        for name, value in row.items()
    }
    try:
        return function(plain)
    except ValueError as error:
        raise FrametreeError(str(error)) from None


def _plain(value: Any) -> Any:
    """Convert a numpy or pandas value as a frame's column of such values would be read."""
    if isinstance(value, pd.Period):
        return value.to_timestamp()
    return str(value) if isinstance(value, pd.Interval) else value.item()

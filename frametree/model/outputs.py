"""What a tree can say of a row. An output is a formula to export, and a function of frames."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import polars as pl

from frametree.features.feature import Feature
from frametree.model import formula as form
from frametree.model import predict
from frametree.model.contributions import Reasons
from frametree.model.frames import Compute
from frametree.model.intervals import Intervals
from frametree.model.model import Model
from frametree.model.survival import SurvivalShares
from frametree.options.checks import check_choice, check_count
from frametree.runtime.errors import FrametreeError

OutputName = Literal["prediction", "proba", "leaf", "segment", "interval", "reasons", "survival"]
RulesOf = Callable[[Model, range], list[str]]  # words the rules of these nodes
_MOST_REASONS = 20


class Request(NamedTuple):
    """The outputs that a user asks for, with their options."""

    names: Sequence[str] | str
    label: object = None
    level: float = 0.9
    top: int = 3
    at: Any = None
    prefix: str = ""


class Output(NamedTuple):
    """One output, or several side by side."""

    formulas: dict[str, form.Formula]  # by column
    compute: Compute  # gives the same columns
    features: list[Feature]  # that it reads
    schema: pl.Schema

    def inputs(self, model: Model) -> list[Feature]:
        """Return the columns that it needs, each once."""
        by_source = {
            column.source: column for column in (*model.companion_columns, *model.inputs())
        }
        return [by_source[name] for name in dict.fromkeys(f.source for f in self.features)]


def output_of(model: Model, request: Request, rules_of: RulesOf) -> Output:
    """Check a request, and return all its columns as one output."""
    parts = [_single(model, name, request, rules_of) for name in _checked_names(request)]

    def prefixed(by_column: dict[str, Any]) -> dict[str, Any]:
        return {request.prefix + name: value for name, value in by_column.items()}

    def compute(frame: pl.DataFrame) -> pl.DataFrame:
        columns: dict[str, pl.Series] = {}
        for part in parts:
            computed = part.compute(frame)
            columns |= {name: computed.get_column(name) for name in part.formulas}
        return pl.DataFrame(prefixed(columns))

    features = {feature.name: feature for part in parts for feature in part.features}
    return Output(
        prefixed({name: formula for part in parts for name, formula in part.formulas.items()}),
        compute,
        list(features.values()),
        pl.Schema(prefixed({name: dtype for part in parts for name, dtype in part.schema.items()})),
    )


def _checked_names(request: Request) -> list[str]:
    names = list(request.names) if isinstance(request.names, list | tuple) else [request.names]
    if not names:
        raise FrametreeError("output is an empty list. Name at least one.")
    for name in names:
        check_choice("output", name, get_args(OutputName))
    if not isinstance(request.prefix, str):
        raise FrametreeError(f"prefix must be text, not {request.prefix!r}.")
    if request.label is not None and not {"proba", "reasons"} & set(names):
        raise FrametreeError('label= names the class for the outputs "proba" and "reasons".')
    if request.at is not None and "survival" not in names:
        raise FrametreeError('at= gives the times for the output "survival".')
    return list(dict.fromkeys(map(str, names)))


def _single(model: Model, name: str, request: Request, rules_of: RulesOf) -> Output:
    of_splits = list(model.encoder.columns)
    features = [*of_splits, *model.regressors().values()]
    if name == "leaf":
        return _of_type(pl.Int64(), {name: form.Leaf()}, partial(predict.leaves, model), of_splits)
    if name == "segment":
        rules = pl.Series(name, rules_of(model, range(model.table.height)))
        compute = partial(_by_leaf, model, rules)
        return _of_type(pl.String(), {name: form.ByLeaf(rules)}, compute, of_splits)
    if name == "prediction":
        formulas = {name: model.leaves.formula(model.shape)}
        compute = partial(predict.predictions, model)
        return _of_type(model.target_type.labels.dtype, formulas, compute, features)
    if name == "proba":
        return _probabilities(model, request.label, features)
    if name == "interval":
        intervals = Intervals(model, request.level)
        features += model.companion_columns
        return _of_type(pl.Float64(), intervals.formulas(), intervals, features)
    if name == "reasons":
        check_count("top", request.top, 1)
        if request.top > _MOST_REASONS:
            raise FrametreeError(f"top must be at most {_MOST_REASONS}. contributions() has all.")
        reasons = Reasons(model, request.top, request.label)
        return _of_type(pl.String(), reasons.formulas(), reasons, features)
    shares = SurvivalShares(model, request.at, 'The output "survival"')
    return _of_type(pl.Float64(), shares.formulas(), shares, features)


def _of_type(
    dtype: pl.DataType, formulas: dict[str, form.Formula], compute: Compute, features: list[Feature]
) -> Output:
    return Output(formulas, compute, features, pl.Schema(dict.fromkeys(formulas, dtype)))


def _by_leaf(model: Model, by_node: pl.Series, frame: pl.DataFrame) -> pl.DataFrame:
    return by_node.gather(predict.leaf_ids(model, frame)).to_frame()


def _probabilities(model: Model, label: object, features: list[Feature]) -> Output:
    """Return the probability of one class, or of each if there are many and none is named."""
    target_type = model.target_type
    classes = target_type.class_names()
    if len(classes) > 2 and target_type.shown_output(label) is None:
        indices = {f"proba_{name}": index for index, name in enumerate(classes)}
    else:
        indices = {"proba": target_type.exported_output(label, 'output="proba"')}

    def compute(frame: pl.DataFrame) -> pl.DataFrame:
        shares = predict.probabilities(model, frame)
        return pl.DataFrame({name: shares.to_series(index) for name, index in indices.items()})

    by_class = model.leaves.output_formulas(model.shape)
    formulas = {name: by_class[index] for name, index in indices.items()}
    return _of_type(pl.Float64(), formulas, compute, features)

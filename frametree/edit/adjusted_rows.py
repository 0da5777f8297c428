"""Give new rows of an effect tree with `adjust=` their own nuisance models, as training's had.

Plain differences between their arms would be confounded. For any other tree, data is left as it is.
"""

from collections.abc import Sequence
from dataclasses import replace

from frametree.edit.reading import read_sample
from frametree.edit.refit import refitted
from frametree.edit.sample import Sample
from frametree.features.feature import Feature
from frametree.model.labelled import Batch, labelled_in
from frametree.model.model import Model
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data
from frametree.targets.trial import Trial

_FEWEST_ROWS = 200  # with fewer, the nuisance models' trees can hardly split


def to_judge(model: Model, data: Data, is_weighted: bool = True) -> Data:
    """Return what a metric or a loss should be given: the data, or its residualised rows."""
    if not model.target_type.adjusts_rows:
        return data
    return _residualised(model, _read_enough(model, data), is_weighted).labelled


def in_batches(model: Model, data: Data, others: Sequence[Feature]) -> Data:
    """Return what `for_each_batch` should be given: the data, or its residualised rows."""
    if not model.target_type.adjusts_rows:
        return data
    sample = _read_enough(model, data, [column.source for column in others])
    return _residualised(model, sample, is_weighted=True)


def _residualised(model: Model, sample: Sample, is_weighted: bool) -> Batch:
    names = sample.frame.columns
    if not is_weighted:
        names = [name for name in names if name != model.header.options["weight"]]
    labelled = labelled_in(model, sample.frame, names)
    residualised = sample.refitter().block
    trial = residualised.recorded
    assert isinstance(trial, Trial)
    block = replace(labelled.block, target=residualised.target, recorded=trial)
    exposure = residualised.weight / trial.weight
    return Batch(sample.frame, labelled._replace(block=block, exposure=exposure))


def comparable(model: Model, data: Data) -> Data:
    """Return what each node's figures should come from: the data, or the tree refitted on it."""
    if data is None or not model.target_type.adjusts_rows:
        return data
    return refitted(model, _read_enough(model, data))


def _read_enough(model: Model, data: Data, others: Sequence[str] = ()) -> Sample:
    sample = read_sample(model, data, others, needs_amounts=False)
    if model.target_type.settled["is_confounded"] and sample.frame.height < _FEWEST_ROWS:
        raise FrametreeError(
            f"The columns in adjust= predict this tree's arms, so new rows need adjusting. That "
            f"takes {_FEWEST_ROWS} rows, and there are {sample.frame.height}."
        )
    return sample

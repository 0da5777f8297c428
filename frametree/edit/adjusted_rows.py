"""New rows of an effect tree with `adjust`, given the same models as its training rows were."""

from dataclasses import replace

from frametree.edit.refit import refitted
from frametree.edit.sample import Sample, read_sample
from frametree.model.labelled import labelled_in
from frametree.model.model import Model
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data

_FEWEST_ROWS = 200  # with fewer, the trees that adjust them can hardly split


def _read(model: Model, data: Data) -> Sample:
    sample = read_sample(model, data, needs_amounts=False)
    if model.target_type.settled["is_confounded"] and sample.frame.height < _FEWEST_ROWS:
        raise FrametreeError(
            f"The columns in adjust= predict this tree's arms, so new rows need adjusting. That "
            f"takes {_FEWEST_ROWS} rows, and there are {sample.frame.height}."
        )
    return sample


def to_judge(model: Model, data: Data, is_weighted: bool = True) -> Data:
    """The data, or where its plain outcomes would mislead, its rows as a fit adjusts them."""
    if not model.target_type.adjusts_rows:
        return data
    sample = _read(model, data)
    unweighted = () if is_weighted else (model.header.options["weight"],)
    plain = labelled_in(
        model, sample.frame, [n for n in sample.frame.columns if n not in unweighted]
    )
    adjusted = sample.whole().block
    block = replace(plain.block, target=adjusted.target, recorded=adjusted.recorded)
    return plain._replace(block=block, exposure=adjusted.weight / adjusted.recorded[:, 0])


def comparable(model: Model, data: Data) -> Data:
    """The data, or where its plain figures would mislead, the tree as refitted on it."""
    if data is None or not model.target_type.adjusts_rows:
        return data
    return refitted(model, _read(model, data))

"""Prepare the rows of an effect tree: check that the arms can be compared, and residualise."""

from dataclasses import replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.folds.lots import lots_of, sample_by_lot
from frametree.learn.effects.balance import design_effect_of_assignment, unbalanced_columns
from frametree.learn.effects.cross_fit import CrossFit
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import percent_text
from frametree.runtime.workers import Workers
from frametree.targets.effects import pseudo_outcomes
from frametree.targets.trial import Trial

_LEAST_PROPENSITY = 0.02  # of either arm, or half of its share if that is less
# A row has no counterpart if one arm's propensity is under both this and a tenth of its share.
_NO_OVERLAP = 0.01
_MOST_WITHOUT_OVERLAP = 0.1  # of the rows
_MOST_LISTED_COLUMNS = 12
_MOST_ROWS_FOR_NOISE = 100_000


def residualise(
    block: Block, encoding: Encoding, workers: Workers, checks_trial: bool = True
) -> tuple[Block, Encoding]:
    """Residualise outcome and treatment by cross-fitting, and return the rows for the search.

    Their target is the pseudo-outcome, and their `Trial` holds the nuisance models' predictions.
    Only the covariates in `adjust=` enter a node's effect, and those that are not features then
    leave the block. With `checks_trial`, arms that are unbalanced or do not overlap are refused.
    """
    trial = block.recorded
    assert isinstance(trial, Trial)
    options = encoding.target_type.options
    treatment = options["treatment"]
    covariates = options["adjust"] or []
    if not np.ptp(trial.arm):
        raise FrametreeError(f"These rows have only one arm of {treatment!r}.")
    if checks_trial and (unbalanced := unbalanced_columns(block, encoding, trial, covariates)):
        raise _unbalanced_error(unbalanced, treatment)

    lots = lots_of(block, encoding)
    is_covariate = np.array([feature.source in covariates for feature in encoding.features])
    if is_covariate.any():
        models = CrossFit(
            *_keep_features(block, encoding, is_covariate), lots, trial.group, workers
        )
        propensity = models.probability(trial.arm, trial.weight, design_effect_of_assignment(trial))
        if checks_trial:
            _check_overlap(trial, propensity, covariates, treatment, models.strongest_column)
        expected_outcome = models.mean(trial.outcome, trial.weight)
        trial = _with_nuisance_models(trial, propensity, expected_outcome, models)
    if not is_covariate.all():  # the search is less noisy with all that the features predict
        models = CrossFit(block, encoding, lots, trial.group, workers)
        # This model removes only noise, and no bias, so a sample of the rows is enough.
        sample = sample_by_lot(lots, _MOST_ROWS_FOR_NOISE)
        weight = np.zeros(len(block))
        weight[sample] = trial.weight[sample]
        expected_outcome = models.mean(trial.outcome, weight)

    target, precision = pseudo_outcomes(trial, trial.outcome - expected_outcome)
    block = replace(block, target=target, weight=trial.weight * precision, recorded=trial)
    is_feature = np.array(
        [feature.source in encoding.roles.listed for feature in encoding.features]
    )
    encoding = _residualised_encoding(encoding, block, trial, is_feature)
    return _keep_features(block, encoding, is_feature)


def _residualised_encoding(
    encoding: Encoding, block: Block, trial: Trial, is_feature: Array
) -> Encoding:
    target_type = encoding.roles.target_type
    settled = {**target_type.settled, "is_confounded": bool(np.ptp(trial.propensity))}
    roles = replace(
        encoding.roles,
        target_type=replace(target_type, settled=settled),
        covariates=tuple(encoding.features[index] for index in np.flatnonzero(~is_feature)),
    )
    centre = float(np.average(block.target, weights=block.weight))
    return replace(encoding, roles=roles, target_centre=centre, weighted=True)


def _keep_features(block: Block, encoding: Encoding, is_kept: Array) -> tuple[Block, Encoding]:
    if is_kept.all():
        return block, encoding
    return replace(block, keys=block.keys[is_kept]), encoding.only(np.flatnonzero(is_kept))


def _with_nuisance_models(
    trial: Trial, propensity: Array, expected_outcome: Array, models: CrossFit
) -> Trial:
    """Add the clipped propensity, and a model of each arm as a correction to the pooled model."""
    treated_share = np.average(trial.arm, weights=trial.weight)
    least = min(_LEAST_PROPENSITY, treated_share / 2)
    most = max(1 - _LEAST_PROPENSITY, (1 + treated_share) / 2)
    residual = trial.outcome - expected_outcome
    return trial._replace(
        propensity=propensity.clip(least, most),
        if_treated=expected_outcome + models.mean(residual, trial.weight * trial.arm),
        if_control=expected_outcome + models.mean(residual, trial.weight * (1 - trial.arm)),
    )


def _check_overlap(
    trial: Trial, propensity: Array, covariates: list[str], treatment: str, strongest: str
) -> None:
    """Refuse a trial in which many rows could have had only one of the arms."""
    treated_share = np.average(trial.arm, weights=trial.weight)
    is_never_treated = propensity < min(_NO_OVERLAP, treated_share / 10)
    is_always_treated = 1 - propensity < min(_NO_OVERLAP, (1 - treated_share) / 10)
    without_overlap = np.average(is_never_treated | is_always_treated, weights=trial.weight)
    if without_overlap <= _MOST_WITHOUT_OVERLAP:
        return
    cause = f", and {strongest!r} does most" if strongest and len(covariates) > 1 else ""
    raise FrametreeError(
        f"The arms overlap too little: {listing(covariates)} can all but decide {treatment!r} "
        f"for {percent_text(without_overlap, 0)} of the rows{cause}. Those rows have no "
        "like in the other arm. Keep only the rows that could have had either arm. If such "
        "a column was measured after the treatment, move it from adjust= to exclude=."
    )


def _unbalanced_error(names: list[str], treatment: str) -> FrametreeError:
    differs = "differs" if len(names) == 1 else "differ"
    it_was = "it was" if len(names) == 1 else "they were"
    argument = f"{names}" if len(names) <= _MOST_LISTED_COLUMNS else "[...]"
    return FrametreeError(
        f"{listing(names)} {differs} between the arms of {treatment!r} by more than chance, so "
        f"the arms cannot be compared as they are. If {it_was} measured after the treatment, pass "
        f"exclude={argument}. If {it_was} known before, pass adjust={argument}. If whole groups, "
        "such as stores, were each given one arm, name their column in groups=."
    )

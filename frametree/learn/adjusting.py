"""Prepare the rows of an effect tree: check that the arms can be compared, and residualise."""

from dataclasses import replace

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.learn.balance import design_effect, unbalanced_columns
from frametree.learn.cross_fit import CrossFit
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import percent_text
from frametree.runtime.workers import Workers
from frametree.targets.effects import Effects, pseudo_outcomes
from frametree.targets.trial import Trial

_LEAST_PROPENSITY = 0.02  # of either arm, so that no row outweighs fifty
# A row has no counterpart if one arm's propensity is under this, or a tenth of that arm's share.
_NO_OVERLAP = 0.01
_MOST_WITHOUT_OVERLAP = 0.1  # of the rows


def adjusted(
    block: Block, encoding: Encoding, workers: Workers, is_checked: bool = True
) -> tuple[Block, Encoding]:
    """Give an effect tree's rows their models and pseudo-outcomes. Other rows stay as they are.

    Covariates that are not features then leave the block. A branch's rows are not `is_checked`,
    since the whole table's were, and each further test could fail by chance.
    """
    kind = encoding.roles.target_type
    if not isinstance(kind, Effects):
        return block, encoding
    trial, covariates = Trial(*block.recorded.T), kind.options["adjust"] or ()
    if not np.ptp(trial.arm):
        raise FrametreeError(f"These rows have only one arm of {kind.options['treatment']!r}.")
    if is_checked and (names := unbalanced_columns(block, encoding, trial, covariates)):
        raise _unbalanced(names, kind.options["treatment"])
    is_covariate = np.array([feature.source in covariates for feature in encoding.features])
    if is_covariate.any():
        models = CrossFit(*_only(block, encoding, is_covariate), trial.group, workers)
        trial = _with_propensity(trial, models, kind, is_checked)
        expected = models.mean(trial.outcome, trial.weight)
        trial = _with_outcome_models(trial, models, expected)
    if not is_covariate.all():  # the search may use all that the features predict
        expected = CrossFit(block, encoding, trial.group, workers).mean(trial.outcome, trial.weight)
    target, precision = pseudo_outcomes(trial, trial.outcome - expected)
    weight = trial.weight * precision
    block = replace(block, target=target, weight=weight, recorded=np.column_stack(trial))
    is_feature = np.array(
        [feature.source in encoding.roles.listed for feature in encoding.features]
    )
    roles = replace(
        encoding.roles,
        target_type=replace(
            kind, settled={**kind.settled, "is_confounded": bool(np.ptp(trial.propensity))}
        ),
        covariates=tuple(encoding.features[index] for index in np.flatnonzero(~is_feature)),
    )
    centre = float(np.average(target, weights=weight))
    encoding = replace(encoding, roles=roles, target_centre=centre, weighted=True)
    return _only(block, encoding, is_feature)


def _only(block: Block, encoding: Encoding, is_kept: Array) -> tuple[Block, Encoding]:
    if is_kept.all():
        return block, encoding
    return replace(block, keys=block.keys[is_kept]), encoding.only(np.flatnonzero(is_kept))


def _with_propensity(trial: Trial, models: CrossFit, kind: Effects, is_checked: bool) -> Trial:
    propensity = models.probability(trial.arm, trial.weight, design_effect(trial))
    share = np.average(trial.arm, weights=trial.weight)
    is_never = propensity < min(_NO_OVERLAP, share / 10)
    is_always = 1 - propensity < min(_NO_OVERLAP, (1 - share) / 10)
    without_overlap = np.average(is_never | is_always, weights=trial.weight)
    if is_checked and without_overlap > _MOST_WITHOUT_OVERLAP:
        covariates, treatment = kind.options["adjust"], kind.options["treatment"]
        cause = f", and {models.strongest!r} does most" * bool(models.strongest and covariates[1:])
        raise FrametreeError(
            f"The arms overlap too little: {listing(covariates)} can all but decide {treatment!r} "
            f"for {percent_text(without_overlap, 0)} of the rows{cause}. Those rows have no "
            "like in the other arm. Keep only the rows that could have had either arm. If such "
            "a column was measured after the treatment, move it from adjust= to exclude=."
        )
    least, most = min(_LEAST_PROPENSITY, share / 2), max(1 - _LEAST_PROPENSITY, (1 + share) / 2)
    return trial._replace(propensity=propensity.clip(least, most))


def _with_outcome_models(trial: Trial, models: CrossFit, expected: Array) -> Trial:
    """Model each arm as a correction to the outcome that is `expected` of both together."""
    residual = trial.outcome - expected
    return trial._replace(
        if_treated=expected + models.mean(residual, trial.weight * trial.arm),
        if_control=expected + models.mean(residual, trial.weight * (1 - trial.arm)),
    )


def _unbalanced(names: list[str], treatment: str) -> FrametreeError:
    differs, it = ("differs", "it was") if len(names) == 1 else ("differ", "they were")
    shown = f"{names}" if len(names) <= 12 else "[...]"
    return FrametreeError(
        f"{listing(names)} {differs} between the arms of {treatment!r} by more than chance, so "
        f"the arms cannot be compared as they are. If {it} measured after the treatment, pass "
        f"exclude={shown}. If {it} known before, pass adjust={shown}. If whole groups, such as "
        "stores, were each given one arm, name their column in groups=."
    )

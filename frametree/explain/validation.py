"""A tree's cross-validated scores, as a table and in words."""

from typing import NamedTuple

import polars as pl

from frametree.explain.description import folds_text, new_rows_text
from frametree.model.model import Model
from frametree.model.validation import KIND_OF_SCHEME, Score, lower_scores, tuned_score
from frametree.targets.figures.intervals import Z_95

_LEAVES_ON_A_PAGE = 10
_SCHEMA = {
    "kind": pl.String,
    "column": pl.String,
    "skill": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "tuned": pl.Boolean,
}


class _PathLosses(NamedTuple):
    """The tree's row of the pruning path, and the loss that it is compared with."""

    loss: float
    error: float
    root_loss: float


def validation(model: Model) -> pl.DataFrame:
    scores = _measured_scores(model) or _scores_from_path(model)
    return pl.DataFrame([score[: len(_SCHEMA)] for score in scores], _SCHEMA, orient="row")


def validated_text(model: Model) -> str | None:
    """Word the cross-validated score, if the fit measured this tree's."""
    losses = _losses_on_path(model)
    if losses is None:
        return None
    loss, error, root_loss = losses
    scores = _measured_scores(model)
    tuned = tuned_score(scores)
    if tuned is None:
        text = model.leaves.validated_text(model.table, loss, root_loss)
        return f"cross-validated {text} on {folds_text(model)}"
    root_loss = _constant_loss(model, losses)
    if model.target_type.is_validated_by_skill:
        error = 0.0 if tuned.low is None else root_loss * (tuned.skill - tuned.low) / Z_95
    text = model.wording.score_text(loss, root_loss, model.table["weight"][0], error)
    if tuned.auc is not None:
        text += f" and AUC {tuned.auc:.3f}"
    text = f"cross-validated {text} on {folds_text(model)}"
    if lower := lower_scores(scores):
        falls = ", and ".join(f"to {s.skill:.2f} on {new_rows_text(s)}" for s in lower)
        text += f"; the skill falls from {tuned.skill:.2f} {falls}"
    return text


def cost_of_fewer_leaves(model: Model) -> list[str]:
    """Say what a large scorecard would score if it had to fit on a page."""
    losses = _losses_on_path(model)
    path = model.header.tuning.path
    is_large = model.leaves.has_shared_equation and model.n_leaves > _LEAVES_ON_A_PAGE
    if not is_large or losses is None or path is None:
        return []
    loss = path.filter(pl.col("leaves") <= _LEAVES_ON_A_PAGE)["cv_error"].to_numpy().min()
    root_loss = _constant_loss(model, losses)
    text = model.wording.score_text(loss, root_loss, model.table["weight"][0]).removesuffix(",")
    return [f"max_leaf_nodes={_LEAVES_ON_A_PAGE} would give about {text}."]


def _constant_loss(model: Model, losses: _PathLosses) -> float:
    """Return the held-out loss that the tree's is compared with."""
    tuned = tuned_score(_measured_scores(model))
    if tuned is None:
        return model.leaves.validated_constant_loss(model.table, losses.root_loss)
    if model.target_type.is_validated_by_skill and losses.loss and tuned.skill < 1:
        return losses.loss / (1 - tuned.skill)
    return losses.root_loss


def _measured_scores(model: Model) -> tuple[Score, ...]:
    """Return the fit's scores, unless the tree has since been pruned or edited."""
    tuning = model.header.tuning
    is_as_fitted = tuning.path is not None and model.n_leaves == tuning.scored_leaves
    return tuning.scores if is_as_fitted else ()


def _losses_on_path(model: Model) -> _PathLosses | None:
    path = model.header.tuning.path
    if path is None or model.n_leaves not in path["leaves"]:
        return None
    # With first_split no fold tries the root alone, so its loss is that of training, if known.
    is_root_validated = path["leaves"][-1] == 1
    root_loss = path["cv_error"][-1] if is_root_validated else model.leaves.root_loss(model.table)
    loss, error = path.filter(leaves=model.n_leaves).select("cv_error", "cv_se").row(0)
    return _PathLosses(loss, error, root_loss) if root_loss else None


def _scores_from_path(model: Model) -> tuple[Score, ...]:
    """Return the skill of a subtree that the fit did not choose, of which only the loss is kept."""
    losses = _losses_on_path(model)
    if losses is None or not model.target_type.is_validated_by_skill:
        return ()
    constant_loss = model.leaves.validated_constant_loss(model.table, losses.root_loss)
    if not constant_loss:
        return ()
    header = model.header
    given = header.options["folds"]
    random = ("given", given) if isinstance(given, str) else ("random", "")
    scheme, column = next(iter(header.tuning.units), random)
    skill = 1 - losses.loss / constant_loss
    return (Score(KIND_OF_SCHEME[scheme], column or None, skill, None, None, tuned=True),)

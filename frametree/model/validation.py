"""A tree's cross-validated scores: one for each kind of new rows that it was tested on."""

from typing import NamedTuple

NOTABLY_LOWER = 0.1  # a skill that is lower than the tuned one by more is reported beside it

KIND_OF_SCHEME = {
    "random": "random",
    "copies": "random",
    "given": "new",
    "groups": "new",
    "id": "new",
    "periods": "later",
    "ahead": "ahead",
    "order": "order",
}


class Score(NamedTuple):
    """A row of `Tree.validation`."""

    kind: str
    column: str | None
    skill: float
    low: float | None  # the 95% interval
    high: float | None
    tuned: bool  # whether these folds chose the tree
    auc: float | None = None  # for two classes


def tuned_score(scores: tuple[Score, ...]) -> Score | None:
    """Return the lowest score of the folds that chose the tree."""
    return min((score for score in scores if score.tuned), key=_skill, default=None)


def lower_scores(scores: tuple[Score, ...]) -> list[Score]:
    """Return each kind's lowest score if it is notably below the tuned one, from the lowest."""
    tuned = tuned_score(scores)
    if tuned is None:
        return []
    limit = tuned.skill - NOTABLY_LOWER
    # On a very small table, any other folds may differ by that much.
    if tuned.kind == "random" and tuned.low is not None:
        limit = min(limit, tuned.low)
    lowest: dict[str, Score] = {}
    for score in sorted(scores, key=_skill):
        if score.skill < limit:
            lowest.setdefault(score.kind, score)
    return list(lowest.values())


def _skill(score: Score) -> float:
    return score.skill

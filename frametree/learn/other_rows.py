"""Score the chosen settings on rows that the tree was not tuned for."""

from collections.abc import Callable, Iterable, Iterator

from frametree.encode.encoding import Encoding
from frametree.encode.tags import LATER_FOLD
from frametree.folds import doubts
from frametree.folds.rows import Division, divide
from frametree.learn.census import take_census
from frametree.learn.cross_validation import Choice
from frametree.learn.held_out import FoldScheme
from frametree.learn.trainer import Trainer
from frametree.learn.validation import HeldOut
from frametree.model.grown import Grown
from frametree.model.validation import NOTABLY_LOWER, Score, lower_scores
from frametree.options import Options

# Gives for each feature in a tree's terms its share of what those terms explain.
TermShares = Callable[[Grown], dict[int, float]]


def all_scores(
    trainer: Trainer,
    options: Options,
    choice: Choice,
    pruned: Grown,
    term_shares: TermShares | None,
) -> tuple[Score, ...]:
    """Return the scores of the folds that chose the tree, and of any others that are called for."""
    scores = choice.scores
    skill = max([0.0, *(score.skill for score in scores)])
    by_terms = {f: skill * share for f, share in term_shares(pruned).items()} if term_shares else {}
    gains = _gains_by_feature(pruned, by_terms, trainer.encoding)
    is_constant = not (gains or trainer.encoding.roles.regressors)
    if is_constant or not scores or options.fold_column:
        return scores
    scores += _score_ahead(trainer, options, choice, doubts.further_ahead(trainer, gains))
    divisions = doubts.by_columns(trainer, gains, options)
    scores += _score_each(trainer, options, choice, divisions)
    # A named column says more than the rows' order would.
    if not lower_scores(scores):
        tested = [score.column for score in scores]
        divisions = doubts.by_order(trainer, tested, options)
        scores += _score_each(trainer, options, choice, divisions)
    return scores


def _score_each(
    trainer: Trainer, options: Options, choice: Choice, divisions: Iterable[Division]
) -> tuple[Score, ...]:
    good_enough = min(score.skill for score in choice.scores) - NOTABLY_LOWER
    schemes = _usable_schemes(trainer, options, choice, divisions)
    scores = [scheme.new_score(choice.settings, good_enough) for scheme in schemes]
    return tuple(filter(None, scores))


def _score_ahead(
    trainer: Trainer, options: Options, choice: Choice, origins: list[Division]
) -> tuple[Score, ...]:
    """Return one score for the rows after each of the origins, together."""
    sums = []
    for scheme in _usable_schemes(trainer, options, choice, origins):
        sums += scheme.new_sums(choice.settings, [LATER_FOLD])
    score = HeldOut(origins[0].scheme, sums).score(is_tuned=False) if sums else None
    return (score,) if score else ()


def _usable_schemes(
    trainer: Trainer, options: Options, choice: Choice, divisions: Iterable[Division]
) -> Iterator[FoldScheme]:
    """Tag the rows by each division in turn, and yield its folds if they can test a tree."""
    for division in divisions:
        divide(trainer, [division])
        census = take_census(trainer, division.scheme)
        scheme = FoldScheme(trainer, options, choice.leaf_type, census, [choice.strength])
        if census.usable_folds and not scheme.lacks_events:
            yield scheme


def _gains_by_feature(
    grown: Grown, by_terms: dict[int, float], encoding: Encoding
) -> dict[int, float]:
    """Return for each feature in the splits or terms the share of the error that it removes."""
    by_splits = grown.gain_by_feature(len(encoding.features)) / (grown.nodes["error"][0] or 1)
    used = sorted({*grown.used_features, *by_terms})
    return {index: float(by_splits[index]) + by_terms.get(index, 0.0) for index in used}

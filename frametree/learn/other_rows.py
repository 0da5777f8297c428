"""Score the chosen settings on rows that the tree was not tuned for."""

from collections.abc import Callable, Iterable

from frametree.encode.encoding import Encoding
from frametree.folds import doubts
from frametree.folds.rows import Division, divide
from frametree.learn.census import take_census
from frametree.learn.cross_validation import Choice
from frametree.learn.held_out import FoldScheme
from frametree.learn.trainer import Trainer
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
    inputs = _gains_by_input(pruned, by_terms, trainer.encoding)
    if not (scores and inputs) or options.fold_column:
        return scores
    divisions = doubts.by_columns(trainer, inputs, options)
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
    scores = []
    for division in divisions:
        divide(trainer, [division])
        census = take_census(trainer, division.scheme)
        scheme = FoldScheme(trainer, options, choice.leaf_type, census, [choice.strength])
        if census.usable_folds and not scheme.lacks_events:
            scores.append(scheme.new_score(choice.settings, good_enough))
    return tuple(filter(None, scores))


def _gains_by_input(
    grown: Grown, by_terms: dict[int, float], encoding: Encoding
) -> dict[str, float]:
    """Return for each column that a tree uses the share of the error that it removes."""
    by_splits = grown.gain_by_feature(len(encoding.features)) / (grown.nodes["error"][0] or 1)
    by_input = dict.fromkeys((column.source for column in encoding.roles.regressors), 0.0)
    for index in sorted({*grown.used_features, *by_terms}):
        source = encoding.features[index].source
        gain = float(by_splits[index]) + by_terms.get(index, 0.0)
        by_input[source] = by_input.get(source, 0.0) + gain
    return by_input

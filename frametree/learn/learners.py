"""Which learner fits which kind of leaf."""

from frametree.learn.effects.learner import EffectLearner
from frametree.learn.learner import Learner
from frametree.learn.linear import LinearLearner
from frametree.learn.scorecard.learner import ScorecardLearner
from frametree.options import Options

_BY_LEAF: dict[str, type[Learner]] = {
    "constant": Learner,
    "linear": LinearLearner,
    "scorecard": ScorecardLearner,
}


def learner_for(options: Options) -> Learner:
    """Return the learner for a fit. An effect tree's constant leaves have one of their own."""
    learner_type = _BY_LEAF[options.leaf] if options.treatment is None else EffectLearner
    return learner_type(options)

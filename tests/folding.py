"""The folds that a fit would give each row."""

import numpy as np

from frametree.encode.roles import open_for_fit
from frametree.folds.tuned import make_folds
from frametree.options import Options
from frametree.runtime.progress import Progress
from frametree.search.trainers import open_trainer
from frametree.sources.inputs import open_source


def folds_of(data, **options):
    """Each row's fold under the first scheme that tunes the tree."""
    with open_source(data) as source:
        source, roles, options = open_for_fit(source, Options("y", **options))
        with open_trainer(source, roles, options, Progress()) as trainer:
            make_folds(trainer, options)
            tag = trainer.encoding.schemes[0].fold_tag
            return np.concatenate(list(trainer.by_part(lambda block: block.tags[tag].copy())))

"""The automatic `min_samples_leaf`."""

from frametree.data.encoding import Encoding
from frametree.options import Options

_ROWS_PER_STEP = 125_000  # so a tree has under 250,000 leaves
_CLASSES_PER_STEP = 50


def leaf_sizes(options: Options, encoding: Encoding) -> list[int]:
    """The sizes to choose among on the folds, largest first; or the one size to use."""
    if options.min_samples_leaf is not None:
        return [options.min_samples_leaf]
    terms = len(encoding.roles.regressors) + 1
    if options.leaf == "linear":
        least = max(2 * terms, 10, encoding.rows // 1000)
        sizes = [4 * least, 2 * least, least] if options.prunes_on_folds else [2 * least]
    elif options.prunes_on_folds:
        sizes = [20, 7, 3, 1]
    elif options.prune == "pessimistic":
        sizes = [7 if encoding.task == "regression" else 2]
    else:
        sizes = [1]
    wide = max(encoding.n_classes / _CLASSES_PER_STEP, 1)
    smallest = int(encoding.rows * wide // _ROWS_PER_STEP)
    return sorted({max(size, smallest) for size in sizes}, reverse=True)

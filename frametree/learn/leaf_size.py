"""The automatic `min_samples_leaf`."""

from frametree.encode.encoding import Encoding
from frametree.options import Options

_ROWS_PER_STEP = 125_000  # so a tree has under 250,000 leaves
_CLASSES_PER_STEP = 50
_MOST_EQUATIONS = 1000
_MANY_REGRESSORS = 50


def leaf_sizes(options: Options, encoding: Encoding) -> list[int]:
    """The sizes to choose among on the folds, largest first; or the one size to use."""
    if options.min_samples_leaf is not None:
        return [options.leaf_rows(encoding.counted_rows)]
    terms = len(encoding.roles.regressors) + 1
    if options.leaf == "linear":
        # With under four rows to a coefficient, the search fits each side's noise.
        least = max(4 * terms, 10, encoding.rows // _MOST_EQUATIONS)
        larger = [max(least, 20), 4 * encoding.rows // _MOST_EQUATIONS]
        # With many coefficients, chance gains about the same at every cut, and pruning is enough.
        if len(encoding.roles.regressors) <= _MANY_REGRESSORS:
            larger.append(max(2 * least, 40))
        sizes = [least, *(max(size, least) for size in larger if options.prunes_on_folds)]
    elif options.prunes_on_folds:
        sizes = [50, 7, 1]
    elif options.prune == "pessimistic":
        sizes = [7 if encoding.task == "regression" else 2]
    else:
        return [1]
    wide = max(encoding.n_classes / _CLASSES_PER_STEP, 1)
    smallest = int(encoding.rows * wide // _ROWS_PER_STEP)
    return sorted({max(size, smallest) for size in sizes}, reverse=True)

"""CART decision trees for pandas and polars.

Start with `fit`, which returns a `Tree`. `load` reads a saved one, and `read_text` reads a file
that needs options. Importing this adds `.cart` to the frames of both libraries, and
`frametree.sklearn` has the scikit-learn estimators.
"""

from frametree import accessors
from frametree.fitting import fit, split_candidates
from frametree.runtime.errors import FrametreeError
from frametree.sources.read_text import read_text
from frametree.tree import Tree, load

__all__ = ["FrametreeError", "Tree", "fit", "load", "read_text", "split_candidates"]
__version__ = "0.4.0"

accessors.register()

"""Search a large node by the tallies of its bins. docs/algorithms.md describes them."""

"""Search a large node by a histogram of each column. docs/algorithms.md describes them."""

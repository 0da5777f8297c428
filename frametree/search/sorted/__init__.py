"""Search a node whose columns are sorted. docs/algorithms.md describes the sweep."""

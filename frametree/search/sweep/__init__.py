"""The search on sorted columns in memory. docs/algorithms.md describes it."""

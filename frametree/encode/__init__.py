"""From a table to plain arrays: each column's role, the target, keys and folds."""

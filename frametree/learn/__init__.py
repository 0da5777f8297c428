"""Turn a table's rows into a fitted model: choose the tree's size, prune it, and name it.

Start at `learners.py`, which picks a `Learner`. Its `fit` hands a `Trainer` to `tuning.py`, which
cross-validates and prunes. `build.py` then makes the node table.
"""

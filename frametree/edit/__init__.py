"""Change a fitted tree: prune it, split a node by hand, grow a branch, or refit it on other rows.

An edit reads its rows as a `Sample`, makes a *skeleton* that has the new splits and no estimates,
and has `refit.py` estimate every node.
"""

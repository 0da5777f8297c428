"""Change a fitted tree: prune it, split a node, grow a branch or refit it."""

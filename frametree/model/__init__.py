"""What a tree is: its node table, its splits, the walk from root to leaf, and its file."""

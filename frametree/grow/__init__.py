"""The search for splits, in memory and over shards."""

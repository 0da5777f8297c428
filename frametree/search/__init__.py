"""The search for splits: the criteria, and the growers in memory and over shards."""

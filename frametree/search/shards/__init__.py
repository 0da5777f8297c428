"""Grow the same tree from rows that lie in shards: in memory, on disk or on a Dask cluster."""

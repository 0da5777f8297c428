"""From any source to plain arrays: reading, column kinds and encoding."""

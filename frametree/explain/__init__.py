"""A tree for people and for other systems: text, pictures, attributions and SQL."""

"""A tree for other systems: a printer of its formula for each."""

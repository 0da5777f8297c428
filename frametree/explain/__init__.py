"""A tree for people: text, pictures and attributions."""

"""What explains a fitted tree to people: text, pictures, attributions and checks."""

"""The matplotlib pictures. `layout.py` has all that keeps their text readable."""

"""The one rule for what text means: numbers, times or levels, in a file or in a frame."""

"""A feature is a source column and a reading of it, for fitting, prediction and every export."""

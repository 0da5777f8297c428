"""Fit an effect tree: check the trial, residualise it, and keep only significant splits."""

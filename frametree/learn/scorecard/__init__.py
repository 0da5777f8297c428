"""Fit a scorecard. docs/scorecards.md has the method."""

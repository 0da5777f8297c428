"""Fit a scorecard: one equation that all rows share, and a tree whose nodes each change a little.

Each column is cut into `slots`, and every term is a table of values by slot. So one histogram of
the rows gives the gradient of all the terms, and no term is ever written out for each row.
docs/scorecards.md has the method.
"""

"""Divide a fit's rows into folds that hold out what new rows will not share with training.

`tuned.py` makes the folds that choose the tree, from what is certain: dates, ids and copies.
`doubts.py` makes those that only test the chosen tree. A row's fold is a tag on its block.
"""

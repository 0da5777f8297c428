"""Every allowance for rounding, and why it has its value. All are relative."""

EPSILON = 2.0**-52  # the spacing of doubles near 1

# Gains closer than this share of the node's error tie. Sums are exact, so a gain is off by a few
# EPSILON; the node's error is a plain float sum, off by up to about sqrt(rows) * EPSILON.
GAIN_TIE = 1e-11
# Rounding in targets that sit on a large offset widens a tie, but never past this share of the
# error, or real differences would be lost.
WIDEST_GAIN_TIE = 1e-6
# Solving for an equation loses about one more digit than a mean does.
EQUATION_TIE_FACTOR = 10
# What elimination leaves of a perfect fit, as a share of the target's sum of squares.
ELIMINATION_NOISE = 1e-12
# A regressor with less than this share of its variance left is collinear with the others. Squaring
# halves the digits, so this is about 3e-6 of its spread.
COLLINEAR = 1e-11

# A node keeps an ancestor's fixed-point scale while its rounding is no worse than that of a node of
# this many rows on its own scale: at most 2^-40 of a sum, which is within SUM_TIE and GAIN_TIE.
INHERITED_ROWS = 2**21

# A bound that skips candidates is loosened, so that rounding can only make it skip fewer. A scan's
# cheap test works in running floats, whose drift is far below SCAN_SLACK. A bracket's bound takes
# only a few operations on exact sums.
SCAN_SLACK = 1e-6
BOUND_SLACK = 1e-9

# Sums of the same weights in another order differ by less, for up to about 1e7 rows. It settles
# the heavier side, a leaf's least weight, a label of least cost and a held-out loss.
SUM_TIE = 1e-12
# The median lies between two values only if they halve the weight to within a few hundred EPSILON.
HALF_WEIGHT_TIE = 1e-13
# An alpha is a difference of errors, each good to GAIN_TIE, so it has one digit fewer.
ALPHA_TIE = 1e-10
# Held-out losses and the values of two equal trees pass through longer chains of float sums, which
# shards and threads order differently. RESULT_FLOOR is a share of the largest value.
RESULT_TIE = 1e-9
RESULT_FLOOR = 1e-13
# The columns of a table from outside must agree to this: far above what any sum loses, and far
# below any edit that matters.
CONSISTENT = 1e-6

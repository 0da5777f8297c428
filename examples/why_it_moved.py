"""Why did sales fall from one week to the next?  Usage: why_it_moved.py [picture.png]"""

import datetime
import itertools
import sys

import numpy as np
import polars as pl

import frametree as ft

FIRST_DAY = datetime.date(2025, 3, 3)
SECOND_WEEK = datetime.date(2025, 3, 10)
BROWSER_SHARES = {"Chrome": 0.6, "Safari": 0.25, "Firefox": 0.15}


def make_visits():
    """Make up a fortnight of counts. In the second week, ads double and Safari has a fault."""
    rng = np.random.default_rng(0)
    days = [FIRST_DAY + datetime.timedelta(days) for days in range(14)]
    rows = []
    for day, source, browser in itertools.product(
        days, ["ads", "direct", "search"], BROWSER_SHARES
    ):
        is_later = day >= SECOND_WEEK
        usual_visits = (2400 if is_later else 1200) if source == "ads" else 2400
        rate = 0.03 if source == "ads" else 0.10
        if is_later and browser == "Safari":
            rate *= 0.4
        visits = rng.poisson(usual_visits * BROWSER_SHARES[browser])
        sales = rng.binomial(visits, rate)
        rows += [(day, source, browser, "yes", sales), (day, source, browser, "no", visits - sales)]
    return pl.DataFrame(rows, ["day", "source", "browser", "bought", "visits"], orient="row")


if __name__ == "__main__":
    visits = make_visits()
    before = visits.filter(pl.col("day") < SECOND_WEEK)
    after = visits.filter(pl.col("day") >= SECOND_WEEK)

    # One tree for both weeks. The date would only tell them apart, so it is left out.
    tree = ft.fit(visits, "bought", count="visits", exclude="day")
    for part in tree.changes(before, after).iter_rows(named=True):
        print(
            "{segment}: {share_before:.0%} to {share_after:.0%} of visits ({mix:+.2%}), "
            "and bought {before:.1%} to {after:.1%} ({rate:+.2%})".format(**part)
        )
    ax = tree.plot("changes", (before, after))
    ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "why_it_moved.png")

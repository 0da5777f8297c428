"""From raw loans to points, reason codes and SQL.  Usage: credit_scorecard.py [picture.png]"""

import sys

import numpy as np
import polars as pl

import frametree as ft

# Made-up loans, as an export might hold them: with ids, amounts as text, and gaps.
rng, rows = np.random.default_rng(0), 12_000
income, debt = rng.lognormal(10.6, 0.5, rows).round(-2), rng.uniform(0, 60, rows).round()
years, home = rng.integers(0, 30, rows), rng.choice(["own", "rent", "parents"], rows)
is_stated = rng.random(rows) < 0.92
risk = 0.2 + np.where(is_stated, -np.minimum(income, 60_000) / 30_000, 0) + 0.6 * (home == "rent")
risk += -0.2 * np.minimum(years, 6) + np.where(home == "own", 0.005, 0.06) * (debt - 20)
loans = pl.DataFrame(
    {
        "loan_id": [f"L{number:05}" for number in range(rows)],
        "income": np.where(is_stated, [f"${amount:,.0f}" for amount in income], "n/a"),
        "debt_percent": debt,
        "years_in_job": years,
        "home": home,
        "defaulted": np.where(rng.random(rows) < 1 / (1 + np.exp(-risk)), "yes", "no"),
    }
)
past, applicants = loans[:9_000], loans[9_000:]

card = ft.fit(past, "defaulted", leaf="scorecard", monotone={"income": -1})
print(card)
print(f"\nAUC on new applicants: {card.score(applicants, 'auc'):.3f}")
card.plot("terms").figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "credit_scorecard.png")

# Points are the log-odds on another scale: here 600 at odds of 10 to 1, and 20 more as they double.
per_log_odds = -20 / np.log(2)
at_even_odds = 600 + per_log_odds * np.log(10)
log_odds = card.contributions(applicants).sum_horizontal()
points = (at_even_odds + per_log_odds * log_odds).round()
print(f"Points run from {points.min():.0f} to {points.max():.0f}. The shared equation, in points:")
for _, column, term, coefficient, _ in card.terms(0).rows():
    term = term.replace("is missing", "is missing, in place of its line")
    start = at_even_odds if column is None else 0
    print(f"  {start + per_log_odds * coefficient:+10.4g}  {f'{column} ' if column else ''}{term}")

# The reasons for a refusal are the columns that raise the risk most above a typical applicant's.
refused = applicants.filter(card.expr("proba", label="yes") > 0.5).head(3)
raised = card.contributions(refused).drop("baseline", "clamp")
for loan, by_column in zip(refused["loan_id"], raised.iter_rows(named=True), strict=True):
    print(f"{loan} is refused for {' and '.join(sorted(by_column, key=by_column.get)[:-3:-1])}")

sql = card.to_sql("postgres", output="proba")
print(f"\nSELECT loan_id, {sql[:200]} ... ({len(sql):,} characters) AS risk FROM loans")

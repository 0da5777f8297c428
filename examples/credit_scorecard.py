"""From raw loans to a cut-off, reason codes and SQL.  Usage: credit_scorecard.py [picture.png]"""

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
card.plot("terms").figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "credit_scorecard.png")

print("\nThe card against a plain tree, on applicants that neither saw:")
for metric in card.compare(ft.fit(past, "defaulted"), applicants).iter_rows(named=True):
    print("  {metric:17} {score:.3f} vs {other:.3f} ({low:+.3f} to {high:+.3f})".format(**metric))

print("\nThe applicants in tenths, from the riskiest:")
bands = card.bands(applicants)
for band in bands.iter_rows(named=True):
    line = "  from {least:3.0%}: {observed:3.0%} defaulted, with {captured:4.0%} of defaults so far"
    print(line.format(**band))

cut_off = bands["least"][0]
print(f"\nRefuse the riskiest tenth, from a risk of {cut_off:.0%}:")
scored = card.predict(applicants.lazy(), output=["proba", "reasons"], top=2)
for loan in scored.filter(pl.col("proba") >= cut_off).head(3).collect().iter_rows(named=True):
    print("  {loan_id} is refused for {reason_1} and {reason_2}".format(**loan))

# Points are the log-odds on another scale: here 600 at odds of 10 to 1, and 20 more as they double.
per_log_odds = -20 / np.log(2)
at_even_odds = 600 + per_log_odds * np.log(10)
print("\nThe shared equation, in points:")
for _, column, term, coefficient, _ in card.terms(0).rows():
    words = term.replace("is missing", "is missing, in place of its line")
    if column is None:
        print(f"  {at_even_odds + per_log_odds * coefficient:+10.4g}  {words}")
    else:
        print(f"  {per_log_odds * coefficient:+10.4g}  {column} {words}")

print("\nThe same risk and reasons in PostgreSQL, from the raw table:")
print(card.to_sql("postgres", ["proba", "reasons"], top=2, table="loans"))

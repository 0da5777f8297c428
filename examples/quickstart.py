"""From a raw CSV of made-up customers to a picture, segments and a score in SQL."""

from pathlib import Path

import frametree as ft

customers = Path(__file__).with_name("customers.csv")
tree = ft.fit(customers, "churned", min_samples_leaf=0.05)
print(tree.describe(), tree, sep="\n\n")

print("\nWho leaves, with 95% intervals:")
for leaf in tree.segments().iter_rows(named=True):
    line = "{observed:4.0%} ({low:3.0%} to {high:3.0%}) of {rows:3}: {segment}".format(**leaf)
    print(line.replace("≤", "<="))  # which a Windows code page lacks

folder = Path("build", "demo")
folder.mkdir(parents=True, exist_ok=True)
(folder / "churn.html").write_text(tree.to_html(), "utf-8")
tree.save(folder / "churn.parquet")
print(f"\nThe picture is in {folder / 'churn.html'}, and the tree in {folder / 'churn.parquet'}.")
print(f"The reloaded tree equals the fitted one: {ft.load(folder / 'churn.parquet') == tree}")

print("\nThe chance of leaving, for PostgreSQL:")
print(tree.to_sql("postgres", output="proba", label="yes"))

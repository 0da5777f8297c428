"""Write the saved models that every later version must load. Run it once for a new format."""

import json

import polars as pl
from tables import ROOT, penguins

import frametree as ft
from frametree.model.storage import FORMAT_VERSION

KINDS = {
    "regression": ("body_mass_g", {"shrinkage": "cv", "monotone": {"flipper_length_mm": 1}}),
    "classification": ("species", {"costs": {("Chinstrap", "Adelie"): 3}}),
    "linear": ("body_mass_g", {"leaf": "linear"}),
    "surrogates": ("sex", {"missing": "surrogate", "criterion": "entropy"}),
    "dates": ("bill_length_mm", {"criterion": "absolute_error", "first_split": "date_egg"}),
    "calendar": ("body_mass_g", {"features": ["date_egg"], "calendar": True, "prune": None}),
    "two_classes": ("sex", {"weight": "body_mass_g", "groups": "island", "min_samples_leaf": 0.05}),
    "exposure": ("flipper_length_mm", {"exposure": "body_mass_g"}),
    "scorecard": ("body_mass_g", {"leaf": "scorecard"}),
    "class_scorecard": ("sex", {"leaf": "scorecard"}),
    "survival": (
        "bill_length_mm",
        {"event": "is_heavy", "entry": "bill_depth_mm", "exclude": "body_mass_g"},
    ),
    "effects": (
        "bill_depth_mm",
        {
            "treatment": "sex",
            "control": "female",
            "adjust": "species",
            "features": "species",
            "prune": None,
        },
    ),
    "codes": ("body_mass_g", {"features": ["flipper_length_mm", "sex"]}),
    "edited": ("species", {}),
}

if __name__ == "__main__":
    folder = ROOT / "tests" / "saved" / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    for kind, (target, options) in KINDS.items():
        table = penguins()
        if "event" in options:
            table = table.with_columns(is_heavy=pl.col("body_mass_g") > 3800)
        if kind == "codes":
            table = table.cast({"flipper_length_mm": pl.Int64}).cast(
                {"flipper_length_mm": pl.String}
            )
        tree, rows = ft.fit(table, target, max_depth=4, **options), penguins()[::7]
        if kind == "edited":
            tree = tree.split(penguins(), 1, "island", at=["Dream"])
        if kind == "codes":
            tree = tree.split(penguins(), 0, "flipper_length_mm", at=[190, 195, 210])
        tree.save(folder / f"{kind}.parquet")
        expected = {
            "leaf": tree.apply(rows).to_list(),
            "prediction": tree.predict(rows).to_list(),
            "path": tree.pruning_path["leaves"].to_list(),
        }
        (folder / f"{kind}.json").write_text(json.dumps(expected) + "\n")

"""The default model tree, with its cross-validation, beside Cubist with one committee."""

from common import friedman, race, show
from cubist import Cubist

import frametree as ft

train, test = friedman(100_000, 10).to_pandas(), friedman(100_000, 10, seed=1).to_pandas()
fits = {
    "frametree": lambda: ft.fit(train, "y", leaf="linear"),
    "Cubist": lambda: Cubist(n_committees=1).fit(train.drop(columns="y"), train["y"]),
}
seconds, models = race(fits, 3, slow=60)
scores = {
    "frametree": models["frametree"].score(test),
    "Cubist": models["Cubist"].score(test.drop(columns="y"), test["y"]),
}
rows = [
    {
        "library": name,
        "seconds": f"{seconds[name]:.3g}",
        "x ours": f"{seconds[name] / seconds['frametree']:.1f}",
        "test R²": f"{scores[name]:.4f}",
    }
    for name in fits
]
show("Friedman #1, 100,000 x 10", rows)

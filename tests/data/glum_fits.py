"""Writes tests/data/glum_fits.json: glum's penalised fits of the quine data."""

import json
from pathlib import Path

import formulaic
import glum
import numpy as np

import jaxcount as jc

FORMULA = "Days ~ (Eth + Sex + Age + Lrn)**2"
CASES = [
    {"family": "poisson", "alpha": 0.5, "l1_ratio": 1},
    {"family": "poisson", "alpha": 0.02, "l1_ratio": 1},
    {"family": "poisson", "alpha": 0.2, "l1_ratio": 0.5, "weighted": True},
    {"family": "poisson", "alpha": 0.2, "l1_ratio": 0},
    {"family": "poisson", "alpha": 0.1, "l1_ratio": 1, "bounds": [-0.1, 0.3]},
    {"family": "nb2", "alpha": 0.01, "l1_ratio": 1, "dispersion": 0.7},
]

if __name__ == "__main__":
    response, design = formulaic.model_matrix(FORMULA, jc.datasets.load("quine"))
    counts, columns = np.ravel(response), np.asarray(design, float)[:, 1:]
    for case in CASES:
        ends = [np.full(columns.shape[1], end) for end in case.get("bounds", ())] or [None, None]
        model = glum.GeneralizedLinearRegressor(
            family=glum.NegativeBinomialDistribution(case["dispersion"])
            if case["family"] == "nb2"
            else "poisson",
            alpha=case["alpha"],
            l1_ratio=case["l1_ratio"],
            lower_bounds=ends[0],
            upper_bounds=ends[1],
            gradient_tol=1e-11,
            max_iter=10_000,
        )
        weights = 1 + np.arange(len(counts)) % 3 if case.get("weighted") else None
        model.fit(columns, counts, sample_weight=weights)
        case["coef"] = dict(zip(design.columns, [model.intercept_, *model.coef_], strict=True))
    answers = {"glum": glum.__version__, "formula": FORMULA, "cases": CASES}
    path = Path(__file__).with_suffix(".json")
    path.write_text(json.dumps(answers, indent=1) + "\n")

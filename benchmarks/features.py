"""Seconds for each public feature, first call and warm, on one small fit, one large and a batch.

`ratio` is the warm time over that of the fit itself. Run it under `taskset -c 0` for one core.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import timed
from workloads import survey

import jaxcount as jc
from jaxcount.families import FAMILIES

FORMULA = "y ~ a + b + site"
# Rows, and the groups that they fall into; these vary in size a hundredfold.
SHAPES = {"small": (500, None), "large": (200_000, None), "ragged": (200_000, 1_000)}


def features(family, rows, groups, folder):
    data = survey(1, rows)
    data["y"] = np.maximum(data["y"], FAMILIES[family].positive)
    data["plot"] = np.arange(rows) % 50
    by = {}
    if groups:
        shares = np.geomspace(1, 100, groups)
        data["group"] = np.random.default_rng(0).choice(groups, rows, p=shares / shares.sum())
        by = {"by": "group"}
    fit_to = partial(jc.fit_many if groups else jc.fit, family=family, **by)
    yield "fit", lambda: fit_to(FORMULA, data)
    fit, smaller = fit_to(FORMULA, data), fit_to("y ~ a + site", data)
    yield "fit, spline", lambda: fit_to("y ~ bs(a, df=4) + season * b", data)
    yield "fit, clusters", lambda: fit_to(FORMULA, data, cluster="plot")
    yield "fit, censored", lambda: fit_to(FORMULA, data, censored=data["y"] > 20)
    yield "fit, lasso", lambda: fit_to(FORMULA, data, lasso=1.0)
    yield "compare", lambda: jc.compare(FORMULA, data, **by).summary()
    for name in (
        *("table", "summary", "parameters", "ratios", "statistics", "influence", "frequencies"),
        *("goodness_of_fit", "zero_inflation_test", "drop_one", "marginal_effects", "simulate"),
    ):
        yield name, getattr(fit, name)
    for name, choices in {
        "with_covariance": ("expected", "hc0"),
        "residuals": ("pearson", "deviance", "quantile"),
        "wald_test": ("site",),
        "profile_intervals": ("a",),
        "effect_curve": ("a",),
        "bootstrap": (20,),
    }.items():
        yield from ((f"{name}({x!r})", partial(getattr(fit, name), x)) for x in choices)
    yield "lr_test", lambda: fit.lr_test(smaller)
    yield "delta", lambda: fit.delta(lambda b: b["count"]["a"] / b["count"]["b"])
    yield "predict", lambda: fit.predict(data)
    yield "predict, quantile", lambda: fit.predict(data, "quantile", q=0.9)
    yield "confidence interval", lambda: fit.predict_interval(data)
    yield "prediction interval", lambda: fit.predict_interval(data, interval="prediction")
    yield "save", lambda: fit.save(folder / "fit")
    yield "load", lambda: jc.load(folder / "fit")
    data.to_csv(folder / "data.csv", index=False)
    yield "read_table", lambda: jc.read_table(folder / "data.csv")
    yield "report", lambda: jc.plots.report(fit, folder / "report.html")
    if groups:
        yield "test", lambda: fit.test("a")


def measure(family, shape, only):
    with tempfile.TemporaryDirectory() as folder:
        for name, call in features(family, *SHAPES[shape], Path(folder)):
            if only and name != "fit" and not name.startswith(tuple(only)):
                continue
            try:
                timing = timed(call, 1)
            except ValueError as refusal:
                print(f"{name} is not for {family}: {refusal}")
                continue
            plt.close("all")
            yield name, {"first": timing.first, "warm": timing.warm}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", nargs="?", default="nb2", choices=list(FAMILIES))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--only", nargs="+", help="the first letters of some features")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {}
    for shape in arguments.shapes:
        table = pd.DataFrame(dict(measure(arguments.family, shape, arguments.only))).T
        tables[shape] = table.assign(ratio=table["warm"] / table["warm"]["fit"])
    print(pd.concat(tables, axis=1).to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()

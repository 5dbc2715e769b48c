"""Coverage of the 95% intervals and size of the 5% tests, on data simulated from each family.

Prints the tables of docs/calibration.md. `--quick` runs a small study of three families.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxcount as jc
from jaxcount.families import FAMILIES
from jaxcount.inference import kernels

SIZES = (40, 500)
SLOPES = {"Intercept": 1.0, "x": 0.4, "g": 0.0}
ZERO = {"gnb": -0.5, "faddy": 0.6}  # the others, -1
DISPERSION = {"nb1": 0.5, "genpoisson": 0.7, "compoisson": -0.5, "faddy": 0.5}  # the others, -0.7
REPLICATES = 39  # the least for which order statistics give 95% exactly
LR_REPLICATES = 19  # and a test at 5%
LARGER = {"poisson": "nb2", "nb2": "zinb", "zip": "zinb", "hurdle_poisson": "hurdle_nb"}
LARGER |= {"truncated_poisson": "truncated_nb"}


class Study(NamedTuple):
    family: str
    data: pd.DataFrame
    counts: np.ndarray  # observations x datasets
    truth: dict[tuple[str, str], float]

    def fit(self, datasets: int | None = None, family: str | None = None) -> jc.Fits:
        counts = self.counts[:, :datasets]
        return jc.fit_many("~ x + g", self.data, family or self.family, counts=counts)


def simulate(name: str, size: int, datasets: int) -> Study:
    """Counts by inverting a table of probabilities. The quasi-Poisson is given NB1 data."""
    random = np.random.default_rng([size, *name.encode()])
    source = "nb1" if name == "quasipoisson" else name
    family = FAMILIES[source]
    data = pd.DataFrame({"x": random.normal(size=size), "g": np.arange(size) % 2})
    others = {
        "zero": ZERO.get(name, -1.0),
        "dispersion": DISPERSION.get(source, -0.7),
    }
    at = {"count": (SLOPES["Intercept"] + SLOPES["x"] * data["x"].to_numpy())[:, None], **others}
    predictors = [np.asarray(at[part]) for part in family.parts]
    cdf = np.exp(kernels.evaluate(family, kernels.log_prob, predictors, np.arange(200.0))).cumsum(1)
    counts = np.array([np.searchsorted(row, random.uniform(size=datasets)) for row in cdf])
    truth = {("count", term): value for term, value in SLOPES.items()}
    return Study(name, data, counts, truth | {(part, "Intercept"): others[part] for part in others})


def coverage(study: Study, table: pd.DataFrame, part: str = "count") -> pd.Series:
    """Per cent for each term, among the fits that give an interval."""
    table = table[table["part"] == part].dropna(subset=["conf_low", "conf_high"])
    truth = table["term"].map(lambda term: study.truth[part, term]).astype(float)
    covered = (table["conf_low"] <= truth) & (truth <= table["conf_high"])
    return 100 * covered.groupby(table["term"]).mean()


def size_of(table: pd.DataFrame) -> float:
    return 100 * (table["p_value"].dropna() <= 0.05).mean()


def intervals(study: Study, fits: jc.Fits, few: jc.Fits) -> Iterator[tuple[str, str, object]]:
    table = fits.table()
    normal = fits.table(small_sample=False)
    default = coverage(study, table)
    yield "count", "normal, worst", coverage(study, normal).min()
    yield from (("count", term, default[term]) for term in SLOPES)
    yield "count", "no interval", 100 * table["conf_low"][table["part"] == "count"].isna().mean()

    yield "slope", "default", default["x"]
    for cov in ("expected", "hc0"):
        chosen = few if cov == "expected" else fits
        yield "slope", cov, coverage(study, chosen.with_covariance(cov).table())["x"]
    costly = FAMILIES[study.family].costly
    yield "slope", "profile", coverage(study, (few if costly else fits).profile_intervals("x"))["x"]
    bootstrap = few.bootstrap(REPLICATES)
    yield "slope", "bootstrap", coverage(study, bootstrap)["x"]
    yield "slope", "datasets", len(few)

    for part in FAMILIES[study.family].parts[1:]:
        profile = few.profile_intervals((part, "Intercept"))
        yield "other", f"{part}, default", coverage(study, table, part).iloc[0]
        yield "other", f"{part}, none", 100 * table["conf_low"][table["part"] == part].isna().mean()
        yield "other", f"{part}, profile", coverage(study, profile, part).iloc[0]


def tests(study: Study, fits: jc.Fits, few: jc.Fits) -> Iterator[tuple[str, str, object]]:
    family = FAMILIES[study.family]
    smaller = jc.fit_many("~ x", study.data, family, counts=study.counts)
    yield "tests", "Wald", size_of(fits.table().query("term == 'g'"))
    yield "tests", "LR", size_of(fits.lr_test(smaller))
    if family.quasi:
        return
    yield "tests", "fit", size_of(few.goodness_of_fit())
    if study.family in LARGER:
        larger = LARGER[study.family]
        yield "tests", "boundary LR", size_of(fits.lr_test(study.fit(family=larger)))
        test = few.bootstrap_lr_test(study.fit(len(few), larger), LR_REPLICATES)
        yield "tests", "bootstrap LR", size_of(test)
    if "zero" not in family.parts and not family.positive:
        zeros = (fits if study.family == "poisson" else few).zero_inflation_test()
        yield "tests", "zeros: share", size_of(zeros[::2])
        yield "tests", "zeros: odds", size_of(zeros[1::2])
    if study.family == "poisson":
        yield "tests", "dispersion", size_of(fits.dispersion_test()[1::2])


def markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return f"{value:.1f}".replace("nan", "") if isinstance(value, float) else str(value)

    rows = [list(table), ["---"] * table.shape[1], *table.astype(object).to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in rows)


def measure(name: str, size: int, datasets: int) -> list[tuple[str, str, object]]:
    """(table, column, value) for one family and sample size."""
    study = simulate(name, size, datasets)
    # The methods that refit many times or sum over all counts get the first datasets only.
    share = (1 if size == SIZES[0] else 5) * (8 if FAMILIES[name].costly else 1)
    fits, few = study.fit(), study.fit(datasets // share)
    return [*intervals(study, fits, few), *tests(study, fits, few)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES))
    options = parser.parse_args()
    datasets = 100 if options.quick else 2000
    names = options.families or (["poisson", "quasipoisson", "nb2"] if options.quick else FAMILIES)
    warnings.simplefilter("ignore", jc.FitWarning)
    tables: dict[str, dict[tuple[str, int], dict[str, object]]] = {}
    for name in names:
        for size in SIZES:
            for title, column, value in measure(name, size, datasets):
                tables.setdefault(title, {}).setdefault((name, size), {})[column] = value
    for title, rows in tables.items():
        table = pd.DataFrame([{"family": x[0], "n": x[1], **row} for x, row in rows.items()])
        print(f"{title}\n\n{markdown(table)}\n")


if __name__ == "__main__":
    main()

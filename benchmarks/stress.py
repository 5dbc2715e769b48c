"""Count what goes wrong on random small datasets, and on every gene of the PBMC matrix."""

import argparse
import itertools
import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from harness import read_pbmc
from scipy.optimize import minimize

import jaxcount as jc
from jaxcount.families import FAMILIES

SIZES = (5, 10, 20, 40, 80)
SHARES = {"faddy": 0.1}  # of the usual number of datasets: its work grows with the counts
# Columns of (1, x1, x2, level b, level c) in the count part and in the zero part.
DESIGNS = (
    ([0], [0]),
    ([0, 1], [0]),
    ([0, 1], [0, 1]),
    ([0, 3, 4], [0, 3, 4]),
    ([0, 1, 2, 3, 4], [0]),
)


def simulate(rng, datasets, rows, count_columns, zero_columns, positive):
    """Zero-inflated NB or binomial counts, with means from 0.1 to 50 and alpha up to 7."""
    level = rng.integers(0, 3, (datasets, rows, 1))
    columns = np.dstack([level >= 0, rng.normal(size=(datasets, rows, 2)), level == [1, 2]])

    def predictor(used, low, high):
        slopes = rng.normal(0, 0.7, (datasets, len(used) - 1, 1))
        return rng.uniform(low, high, (datasets, 1)) + (columns[..., used[1:]] @ slopes)[..., 0]

    mean, alpha = np.exp(predictor(count_columns, -2, 4)), np.exp(rng.uniform(-5, 2, (datasets, 1)))
    counts = np.where(
        rng.random((datasets, 1)) < 0.15,
        rng.binomial(np.ceil(2 * mean).astype(int), mean / np.ceil(2 * mean)),
        rng.poisson(mean * rng.gamma(1 / alpha, alpha, mean.shape)),
    )
    counts = counts * (rng.logistic(size=mean.shape) > predictor(zero_columns, -6, 1))
    return np.maximum(counts, positive), columns[..., count_columns], columns[..., zero_columns]


def tally(fits):
    stats, model = fits.stats(), fits.model
    finite = (np.isfinite(model.estimate + model.std_error) | model.estimates.aliased).all(axis=1)
    ok = (stats.status == "ok").to_numpy()
    return {**stats.status.value_counts(), "ok but not finite": int((ok & ~finite).sum())}


def rival(family):
    """SciPy's BFGS from random starts. It shares only the log-probability with jaxcount."""

    @jax.jit
    @jax.value_and_grad
    def cost(coefficients, counts, designs, used):
        predictors = jnp.einsum("krp,kp->kr", designs, coefficients.reshape(len(designs), -1))
        return -jnp.where(used, family.distribution(*predictors).log_prob(counts), 0).sum()

    def best(rng, counts, by_part, starts=12):
        designs = np.zeros((len(family.parts), max(SIZES), 5))
        for design, part in zip(designs, family.parts, strict=True):
            design[: len(counts), : by_part[part].shape[1]] = by_part[part]
        data = np.resize(counts * 1.0, max(SIZES)), designs, np.arange(max(SIZES)) < len(counts)
        highest = -np.inf
        for _ in range(starts):
            start = rng.normal(size=(len(designs), 5)) * designs.any(axis=1)
            start[0] = 0.4 * start[0] + np.log(counts.mean()) * np.eye(5)[0]
            found = minimize(cost, start.ravel(), data, "BFGS", jac=True)
            highest = np.fmax(highest, -found.fun)
        return highest

    return best


def random_datasets(names, total, checked, seed):
    rng, report = np.random.default_rng(seed), []
    cases = list(itertools.product(SIZES, DESIGNS))
    shares = {name: SHARES.get(name, 1) for name in names}
    for name, share in shares.items():
        each = math.ceil(total * share / sum(shares.values()) / len(cases))
        checked_each = math.ceil(checked * share / sum(shares.values()) / len(cases))
        family, best = FAMILIES[name], rival(FAMILIES[name])
        for rows, columns in cases:
            counts, design, zero = simulate(rng, each, rows, *columns, family.positive)
            options = {"design": design} if design.shape[2] > 1 else {}
            options |= {"zero": zero} if "zero" in family.parts and zero.shape[2] > 1 else {}
            fits = jc.fit_many(counts=counts.T, family=name, **options)
            loglik, ok = fits.model.estimates.loglik, np.flatnonzero(fits.model.status == "ok")
            gaps = []
            for index in ok[:checked_each]:
                parts = {"count": design[index], "zero": zero[index], "dispersion": np.ones((1, 1))}
                with jax.enable_x64():
                    gaps.append(best(rng, counts[index], parts) - loglik[index])
            beaten = {"checked": len(gaps), "beaten": sum(gap > 1e-4 for gap in gaps)}
            report.append({"family": name, "datasets": each, **tally(fits), **beaten})
    return pd.DataFrame(report).groupby("family", sort=False).sum().astype(int)


def pbmc_genes(step):
    counts, cells = read_pbmc()
    options = {"counts": counts[:, ::step], "offset": np.log(cells.total_umi)}
    report = {
        name: tally(jc.fit_many("~ cell_type", cells, family=name, **options))
        for name in ("nb2", "zinb", "gnb")
    }
    return pd.DataFrame(report).T.fillna(0).astype(int)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["random", "pbmc"])
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.only != "pbmc":
        sizes = (5_000, 0) if arguments.quick else (100_000, 1_000)
        table = random_datasets(arguments.families, *sizes, arguments.seed)
        table.loc["all"] = table.sum()
        print(table.to_string())
    if arguments.only != "random":
        print(pbmc_genes(100 if arguments.quick else 1).to_string())


if __name__ == "__main__":
    main()

"""The workloads of `speed.py`. Each takes a seed and a size, and returns one row of the report."""

import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from formulaic import model_matrix
from harness import peak_megabytes, read_pbmc, timed

import jaxcount as jc
import jaxcount.api  # so that first calls time the compiling, and not the imports

warnings.simplefilter("ignore")


def ours(call, repeats=5):
    """Time a fit together with its table, and note the memory before any peer has run."""

    def fit_and_table():
        fit = call()
        fit.table()
        return fit

    return timed(fit_and_table, repeats), peak_megabytes()


def report(measured, peer, sample=slice(None), same_model=True):
    """A peer that loops may have fitted only a `sample` of the datasets; its time is scaled up."""
    timing, megabytes = measured
    loglik = timing.result.stats().loglik.to_numpy()
    seconds = peer.seconds * len(loglik) / len(peer.loglik)
    return {
        "peer": peer.name,
        "peer s": seconds,
        "warm s": timing.warm,
        "first s": timing.first,
        "ratio": seconds / timing.warm,
        "first ratio": seconds / timing.first,
        "peak MB": megabytes,
        "loglik": np.nanmin(loglik[sample] - peer.loglik) if same_model else np.nan,
    }


def simulate(seed, rows, columns, datasets, inflated=False):
    """NB2 counts with a shared normal design, whose first two columns also drive extra zeros."""
    random = np.random.default_rng(seed)
    design = random.normal(size=(rows, columns))
    design[:, 0] = 1
    coefficients = random.normal(0, 0.6 / columns**0.5, (columns, datasets))
    coefficients[0] = random.uniform(0.5, 3, datasets)
    alpha = random.uniform(0.1, 1, datasets)
    counts = random.poisson(random.gamma(1 / alpha, alpha * np.exp(design @ coefficients)))
    if inflated:
        logit = random.uniform(-1.5, 0, datasets) + 0.5 * design[:, 1:2].sum(axis=1, keepdims=True)
        counts *= random.logistic(size=counts.shape) > logit
    return counts, design, design[:, :2].copy()


def nb2_batch(seed, size):
    counts, design, _ = simulate(seed, 1000, 5, int(2000 * size))
    measured = ours(lambda: jc.fit_many(counts=counts, design=design))
    return report(measured, peers.glmgampoi(counts, design, np.zeros(len(design))))


def pbmc(formula, seed, size):
    """Every gene, with the log of each cell's total as an offset."""
    counts, cells = read_pbmc()
    random = np.random.default_rng(seed)
    counts = counts[:, random.permutation(counts.shape[1])[: int(counts.shape[1] * min(size, 1))]]
    offset = np.log(cells.total_umi / cells.total_umi.mean()).to_numpy()
    cells["depth"] = offset
    measured = ours(lambda: jc.fit_many(formula, cells, counts=counts, offset=offset), 2)
    sample, design = slice(3000), model_matrix(formula, cells).to_numpy()
    return report(measured, peers.glmgampoi(counts[:, sample].toarray(), design, offset, 1), sample)


def two_part_batch(family, model, seed, size):
    counts, design, zero = simulate(seed, 1000, 5, int(1000 * size), inflated=True)
    measured = ours(lambda: jc.fit_many(counts=counts, design=design, zero=zero, family=family))
    return report(measured, peers.pscl(model, counts[:, :100], design, zero), slice(100))


def sites(family, seed, size):
    counts = simulate(seed, 40, 1, int(10_000 * size), inflated=True)[0]
    measured = ours(lambda: jc.fit_many(counts=counts, family=family))
    return report(measured, peers.pscl("zeroinfl", counts[:, :1000]), slice(1000), family == "zinb")


def gnb_regression(seed, size):
    import jax

    from jaxcount.core.rows import row_derivatives

    design = simulate(seed, int(1000 * size), 3, 1)[1]
    count = design @ [1.5, 0.3, -0.2]
    law = jc.distributions.GNB(lambda0=2.0, lambda1=np.exp(count), a=0.7)
    counts = np.asarray(law.sample(jax.random.key(seed), count.shape), float)
    measured = ours(lambda: jc.fit(counts=counts, design=design, family="gnb"))
    rows, at = np.resize(counts, 30_000), [np.resize(count, 30_000), -0.7, -0.4]
    kernel = partial(row_derivatives, jc.families.FAMILIES["gnb"].log_kernel, rows, None, at, True)
    row_cost = {"us a row": 1e6 * timed(kernel).warm / len(rows)}
    return report(measured, peers.gnb_by_quad(counts, design)) | row_cost


def large(family, seed, size):
    counts, design, zero = simulate(seed, int(1_000_000 * size), 20, 1, family == "zinb")
    options = {"zero": zero} if family == "zinb" else {}
    measured = ours(lambda: jc.fit(counts=counts[:, 0], design=design, family=family, **options), 3)
    if family == "poisson":
        return report(measured, peers.glum(counts[:, 0], design))
    rivals = [peers.statsmodels(counts[:, 0], design, options.get("zero"))]
    rivals += [peers.pscl("zeroinfl", counts, design, zero)] if options else []
    return report(measured, min(rivals, key=lambda peer: peer.seconds))


def survey(seed, rows):
    counts, design, _ = simulate(seed, rows, 6, 1)
    random = np.random.default_rng(seed)
    factors = {
        "site": random.choice(list("abcde"), rows),
        "season": random.choice(["w", "s"], rows),
    }
    return pd.DataFrame(design[:, 1:], columns=list("abcde")).assign(y=counts[:, 0], **factors)


def analyst(seed, size):
    """Ten new formulas on changing rows, each fitted once; the times are medians."""
    import statsmodels.formula.api as smf

    data = survey(seed, int(5500 * size))
    sides = ["a", "a + b", "a + site", "a + b + c", "a * season", "a + b + site + season"]
    sides += ["a * b + c", "a + I(a**2) + d", "a + b + c + d + e + site", "a * site + b"]
    jobs = [
        (f"y ~ {side}", data[: len(data) * (100 - 2 * i) // 100]) for i, side in enumerate(sides)
    ]
    own = [ours(partial(jc.fit, *job), 0) for job in jobs]
    theirs = [timed(lambda job=job: smf.negativebinomial(*job).fit(disp=0), 0) for job in jobs]
    median, peer = (statistics.median(t.first for t in x) for x in ([t for t, _ in own], theirs))
    return {
        "peer": "statsmodels",
        "peer s": peer,
        "warm s": median,
        "first s": own[0][0].first,
        "ratio": peer / median,
        "peak MB": own[-1][1],
        "loglik": min(
            t.result.loglik - p.result.llf for (t, _), p in zip(own, theirs, strict=True)
        ),
    }


_SCRIPT = """import sys, pandas, statsmodels.formula.api as smf
print(smf.negativebinomial(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(disp=0).summary())"""


def command_line(seed, size):
    """Whole processes. The first has an empty compilation cache."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "survey.csv")
        survey(seed, 600).to_csv(path, index=False)

        def process(*command):
            command = [sys.executable, *command, str(path), "y ~ a + site"]
            environment = os.environ | {"XDG_CACHE_HOME": folder}
            return timed(
                lambda: subprocess.run(command, env=environment, capture_output=True, check=True), 7
            )

        theirs, own = process("-c", _SCRIPT), process("-m", "jaxcount", "fit")
    return {
        "peer": "statsmodels",
        "peer s": theirs.warm,
        "warm s": own.warm,
        "first s": own.first,
        "ratio": theirs.warm / own.warm,
        "first ratio": theirs.warm / own.first,
    }


WORKLOADS = {
    "nb2_batch": nb2_batch,
    "pbmc_covariate": partial(pbmc, "~ cell_type + depth"),
    "pbmc_cell_type": partial(pbmc, "~ cell_type"),
    "zinb_batch": partial(two_part_batch, "zinb", "zeroinfl"),
    "hurdle_batch": partial(two_part_batch, "hurdle_nb", "hurdle"),
    "zinb_sites": partial(sites, "zinb"),
    "gnb_sites": partial(sites, "gnb"),
    "gnb_regression": gnb_regression,
    "poisson_large": partial(large, "poisson"),
    "nb2_large": partial(large, "nb2"),
    "zinb_large": partial(large, "zinb"),
    "analyst": analyst,
    "command_line": command_line,
}

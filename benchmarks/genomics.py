"""Agreement with glmGamPoi and edgeR, and false discoveries and power beside edgeR's F test.

Usage: python benchmarks/genomics.py [--quick] [agreement] [discoveries]
It needs R with edgeR, glmGamPoi and jsonlite, and the PBMC and Pickrell data.
"""

import argparse
import warnings
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import REAL_DATA, run_r
from scipy import stats
from scipy.io import mmread

import jaxcount as jc

LEVEL = 0.05
PLANTED_SHARE = 0.1
SEEDS = range(10)


class Study(NamedTuple):
    counts: np.ndarray  # samples x genes
    group: np.ndarray  # 0 or 1
    depth: np.ndarray

    @property
    def design(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.group)), self.group])


def pickrell(genes: slice) -> Study:
    counts = pd.read_csv(REAL_DATA / "pickrell_counts.csv.gz", index_col=0).to_numpy()
    samples = pd.read_csv(REAL_DATA / "pickrell_samples.csv")
    depth = (samples.total_count * samples.tmm_factor).to_numpy()
    return Study(counts[genes].T, (samples.sex == "male").to_numpy(float), depth)


def random_split(whole: Study, size: int, seed: int, plant: bool) -> tuple[Study, np.ndarray]:
    """Two random groups, and the genes that were thinned 2 to 4 times in one of them."""
    rng = np.random.default_rng([size, seed])
    chosen = rng.choice(len(whole.depth), 2 * size, replace=False)
    counts, group = whole.counts[chosen], np.repeat([0.0, 1.0], size)
    genes = counts.shape[1]
    planted = (rng.random(genes) < PLANTED_SHARE) & plant
    thinned = planted & (group[:, None] == rng.integers(2, size=genes))
    counts = rng.binomial(counts, np.where(thinned, 2 ** -rng.uniform(1, 2, genes), 1))
    return Study(counts, group, whole.depth[chosen]), planted


def edger_q_values(study: Study) -> np.ndarray:
    code = """
        suppressMessages(library(edgeR))
        y <- estimateDisp(DGEList(t(counts), lib.size=depth[, 1]), design, tagwise=FALSE)
        result <- p.adjust(glmQLFTest(glmQLFit(y, design), coef=2)$table$PValue, "BH")
    """
    return np.array(run_r(code, counts=study.counts, design=study.design, depth=study.depth), float)


def our_q_values(study: Study) -> np.ndarray:
    fits = jc.fit_many(counts=study.counts, design=study.design, exposure=study.depth)
    return fits.test("x1").q_value.to_numpy()


def discoveries(quick: bool) -> None:
    whole, seeds = pickrell(slice(None, None, 10 if quick else 1)), SEEDS[: 1 if quick else None]
    print(f"Pickrell, {len(seeds)} random splits each, at q < {LEVEL}")
    for size, plant in product((3, 10), (False, True)):
        found: dict[str, list] = {"jaxcount": [], "edgeR": []}
        for seed in seeds:
            study, planted = random_split(whole, size, seed, plant)
            for name, q_values in (("jaxcount", our_q_values), ("edgeR", edger_q_values)):
                hits = q_values(study) < LEVEL
                found[name].append(((hits & ~planted).sum(), (hits & planted).sum(), planted.sum()))
        for name, rows in found.items():
            false, true, planted = np.array(rows).T
            rate = np.mean(false / np.maximum(false + true, 1))
            power = f", {true.sum()} true, power {true.sum() / planted.sum():.3f}" if plant else ""
            title = f"{size} v {size}, {'planted' if plant else 'null'}, {name}"
            print(f"  {title}: {false.sum()} false, FDR {rate:.3f}{power}", flush=True)


def pbmc(genes: slice) -> Study:
    """Monocytes against the other cells."""
    counts = mmread(REAL_DATA / "pbmc4k_counts.mtx.gz").tocsc()[:, genes].toarray()
    cells = pd.read_csv(REAL_DATA / "pbmc4k_samples.csv")
    return Study(counts, (cells.cell_type == "MNP").to_numpy(float), cells.total_umi.to_numpy())


def objective(study: Study, coefficients: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Each gene's log-likelihood, by SciPy, which is party to neither fit."""
    mu = np.exp(study.design @ coefficients.T) * study.depth[:, None]
    size = 1 / np.maximum(alpha, 1e-7)
    return np.where(
        alpha > 1e-7,
        stats.nbinom.logpmf(study.counts, size, size / (size + mu)).sum(axis=0),
        stats.poisson.logpmf(study.counts, mu).sum(axis=0),
    )


def agreement(quick: bool) -> None:
    """glmGamPoi by plain maximum likelihood, and edgeR at our dispersions with no prior count."""
    code = """
        offset <- matrix(log(depth[, 1]), ncol(counts), nrow(counts), byrow=TRUE)
        g <- glmGamPoi::glm_gp(t(counts), design, offset=offset, size_factors=FALSE,
            do_cox_reid_adjustment=FALSE, overdispersion_shrinkage=FALSE)
        e <- edgeR::glmFit(t(counts), design, alpha[, 1], offset, prior.count=0)
        result <- list(glmGamPoi=cbind(g$Beta, g$overdispersions),
            edgeR=cbind(e$coefficients, alpha))
    """
    genes = slice(None, None, 100 if quick else 1)
    for title, study in (("Pickrell", pickrell(genes)), ("PBMC", pbmc(genes))):
        fits = jc.fit_many(counts=study.counts, design=study.design, exposure=study.depth)
        ours = fits.table().estimate.to_numpy().reshape(-1, 3)
        finite = np.isfinite(ours[:, :2]).all(axis=1) & ~np.isnan(ours[:, 2])
        study, ours = study._replace(counts=study.counts[:, finite]), ours[finite]
        alpha = np.exp(ours[:, 2])
        peers = run_r(
            code, counts=study.counts, design=study.design, depth=study.depth, alpha=alpha
        )
        print(f"{title}: {finite.sum():,} of {len(finite):,} genes have finite coefficients")
        for name, rows in peers.items():
            theirs = np.array(rows, float)
            apart = ~(np.abs(ours[:, :2] - theirs[:, :2]).max(axis=1) <= 1e-3)
            some = study._replace(counts=study.counts[:, apart])
            lead = objective(some, ours[apart, :2], alpha[apart])
            lead -= objective(some, theirs[apart, :2], theirs[apart, 2])
            print(
                f"  {name}: {(~apart).sum():,} agree to 1e-3; of the other {apart.sum():,}, our "
                f"log-likelihood is the higher in {(lead > 0).sum():,} "
                f"and lower by at most {-lead.min(initial=0):.1e}",
                flush=True,
            )


def main() -> None:
    sections = {section.__name__: section for section in (agreement, discoveries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections))
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", jc.FitWarning)
    for name in arguments.sections or sections:
        sections[name](arguments.quick)


if __name__ == "__main__":
    main()

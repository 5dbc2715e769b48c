"""Other packages' fits of the same data: seconds for all the datasets, and log-likelihoods."""

import time
from typing import NamedTuple

import numpy as np
from harness import run_r, timed
from scipy import integrate, optimize, special, stats


class Peer(NamedTuple):
    name: str
    seconds: float
    loglik: np.ndarray


def glmgampoi(counts, design, offset, repeats=3):
    """No Cox-Reid adjustment and no shrinkage. It is not asked for standard errors."""
    result = run_r(
        f"""
        suppressMessages(library(glmGamPoi)); Y <- t(Y); O <- matrix(o, nrow(Y), ncol(Y), TRUE)
        run <- function(k) glm_gp(Y[k, ], design = X, offset = O[k, ], size_factors = FALSE,
            overdispersion_shrinkage = FALSE, do_cox_reid_adjustment = FALSE, on_disk = FALSE)
        run(1:10)
        seconds <- replicate({repeats}, system.time(fit <<- run(seq_len(nrow(Y))))[[3]])
        size <- 1 / pmax(fit$overdispersions, 1e-300)
        terms <- dnbinom(Y, mu = fit$Mu, size = size, log = TRUE)
        tiny <- size > 1e7  # where dnbinom loses digits
        terms[tiny, ] <- dpois(Y[tiny, ], fit$Mu[tiny, ], log = TRUE)
        result <- list(seconds = median(seconds), loglik = rowSums(terms))
        """,
        Y=counts,
        X=design,
        o=offset[:, None],
    )
    return Peer("glmGamPoi", result["seconds"], np.array(result["loglik"], float))


def pscl(model, counts, design=None, zero=None):
    """`zeroinfl` or `hurdle` with an NB count part, in a loop. Designs include their intercepts."""
    matrices = {} if design is None else {"X": design, "Z": zero}
    formula = "y ~ 0 + X | 0 + Z" if matrices else "y ~ 1"
    result = run_r(
        f"""
        suppressMessages(library(pscl))
        one <- function(y) tryCatch(
            suppressWarnings({model}({formula}, dist = "negbin")$loglik),
            error = function(e) NA)
        if (ncol(Y) > 1) one(Y[, 1])
        seconds <- system.time(loglik <- apply(Y, 2, one))[[3]]
        result <- list(seconds = seconds, loglik = I(loglik))
        """,
        Y=counts,
        **matrices,
    )
    return Peer("pscl", result["seconds"], np.array(result["loglik"], float))


def glum(counts, design):
    from glum import GeneralizedLinearRegressor

    columns = np.asfortranarray(design[:, 1:])  # its faster layout

    def fit():
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, robust=False)
        return model.fit(columns, counts, store_covariance_matrix=True)

    timing = timed(fit, 3)
    loglik = stats.poisson.logpmf(counts, timing.result.predict(columns)).sum()
    return Peer("glum", timing.warm, np.array([loglik]))


def statsmodels(counts, design, zero=None):
    """NB2 by Newton's method, or ZINB by BFGS, which are the faster of its solvers for each."""
    import statsmodels.api as sm

    start = time.perf_counter()
    if zero is None:
        fit = sm.NegativeBinomial(counts, design).fit(method="newton", disp=0)
    else:
        fit = sm.ZeroInflatedNegativeBinomialP(counts, design, zero).fit(maxiter=500, disp=0)
    assert fit.bse is not None
    return Peer("statsmodels", time.perf_counter() - start, np.array([fit.llf]))


def gnb_by_quad(counts, design):
    """The paper's integral by SciPy's `quad`, maximised by BFGS, with covariates on lambda1."""

    def log_prob(n, lambda0, lambda1, a):
        if n == 0:
            return -lambda0
        b = lambda1 / a - 1
        area = integrate.quad(lambda y: y ** (b - lambda0 / a) * (1 - y) ** (n - 1), np.exp(-a), 1)
        ways = special.gammaln(b + n) - special.gammaln(n) - special.gammaln(b + 1)
        return ways + np.log(lambda0 / a) - lambda0 + np.log(area[0])

    def cost(theta):
        lambda0, a = np.exp(theta[-2:])
        rows = zip(counts, np.exp(design @ theta[:-2]), strict=True)
        return -np.mean([log_prob(n, lambda0, lambda1, a) for n, lambda1 in rows])

    start = time.perf_counter()
    first = np.r_[np.log(counts.mean()), np.zeros(design.shape[1] + 1)]
    found = optimize.minimize(cost, first, method="BFGS")
    return Peer("quad + BFGS", time.perf_counter() - start, np.array([-found.fun * len(counts)]))

"""Other covariances than the observed one.

Each is formed in the coordinates of the fit's covariance root, where the observed information is
the identity, so an ill-conditioned design keeps its digits.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxcount.batch.runner import fit_batch
from jaxcount.core.estimate import Estimates
from jaxcount.core.status import Status
from jaxcount.inference.expected import row_information, whitened_information
from jaxcount.inference.fitted import Fitted, by_dataset, totals_by
from jaxcount.inference.model import Model
from jaxcount.inference.residuals import deviance, pearson_chi2
from jaxcount.inference.small_sample import count_units

_SCALES = {"pearson": pearson_chi2, "deviance": deviance}


def with_covariance(model: Model, cov: str, scale: str = "pearson") -> Model:
    """`model` with this covariance and, if it is a quasi-likelihood, this estimate of its scale."""
    if cov not in ("observed", *_ROOTS):
        raise ValueError(f"cov={cov!r} is not one of: observed, {', '.join(_ROOTS)}.")
    if scale not in _SCALES:
        raise ValueError(f"scale={scale!r} is not one of: {', '.join(_SCALES)}.")
    if cov != "observed" or model.scale is not None:
        model.require_maximum(f"cov={cov!r}")
    if cov == "cluster" and "cluster" not in model.problem.cells:
        raise ValueError("cov='cluster' needs cluster=, the column that names each row's cluster.")
    if cov == "expected":
        model.require_uncensored("The expected information")
    model = with_observed(model)
    if cov == "cluster":
        model = _without_lone_clusters(model)
    root, factor = model.estimates.root, None
    if cov != "observed":
        root = by_dataset(model, _ROOTS[cov], depth=len(model.labels))
    if model.family.quasi:
        model.require_uncensored("A quasi-likelihood's scale")
        factor = by_dataset(model, _SCALES[scale]) / model.df_residual
        if cov in ("observed", "expected"):  # a sandwich measures the scale for itself
            root = root * np.sqrt(factor)[:, None, None]
    return replace(model, estimates=model.estimates._replace(root=root), cov=cov, scale=factor)


def _without_lone_clusters(model: Model) -> Model:
    """Scores sum to 0 over a dataset, so a single cluster says nothing of their spread."""
    lone = count_units(model, clusters=True) < 2
    if lone.all():
        raise ValueError(
            "cluster= puts all of a dataset's rows in one cluster, which gives no standard errors. "
            "Name a column that varies within the dataset, or leave cluster= out."
        )
    status = np.where(lone, Status.NO_INFORMATION, model.estimates.status).astype("int8")
    limit = np.where(lone[:, None], np.nan, model.estimates.limit)
    return replace(model, estimates=model.estimates._replace(status=status, limit=limit))


def with_observed(model: Model) -> Model:
    """`model` as the engine left it, with the unscaled observed covariance."""
    if model.cov == "observed" and model.scale is None:
        return model
    again = fit_batch(model.family, model.problem, start=model.estimates.coefficients)
    root = np.where(model.usable[:, None, None], again.root, np.nan)
    estimates = model.estimates._replace(root=root, flat=again.flat & model.usable[:, None])
    if model.cov == "cluster":  # a dataset may have lacked nothing but a second cluster
        dropped = np.flatnonzero(estimates.status == Status.NO_INFORMATION)
        estimates = Estimates(*map(np.array, estimates))
        for field, refitted in zip(estimates, again, strict=True):
            field[dropped] = refitted[dropped]
    return replace(model, estimates=estimates, cov="observed", scale=None)


def covariance_table(model: Model) -> pd.DataFrame:
    """A square block for each dataset; NaN for a coefficient that has no finite estimate."""
    root = np.where(model.estimates.flat[..., None], 0, model.estimates.root)
    root = np.where(model.estimates.limit[:, None] == 0, root, np.nan)
    keys = model.frame(model.keys, {})
    return pd.DataFrame(
        (root.mT @ root).reshape(len(keys), -1),
        index=pd.MultiIndex.from_frame(keys),
        columns=pd.MultiIndex.from_tuples(model.labels, names=["part", "term"]),
    )


def matrix_power(rows: Fitted, matrix: np.ndarray, power: float) -> np.ndarray:
    """A power of (B, P, P) matrices over the root's live rows, and 0 on the flat and aliased."""
    live = ~rows.flat & (rows.root != 0).any(axis=2)
    both = live[:, None] & live[..., None]
    matrix = np.where(both, matrix, np.eye(live.shape[1]))
    finite = np.isfinite(matrix).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(finite[:, None, None], matrix, 0))
    values = np.where(finite[:, None], np.maximum(values, 0), np.nan)
    result = both * ((vectors * values[:, None] ** power) @ vectors.mT)
    return np.where(np.isfinite(result), result, np.nan)


def _reshaped(rows: Fitted, matrix: np.ndarray, power: float) -> np.ndarray:
    return np.where(rows.flat[..., None], rows.root, matrix_power(rows, matrix, power) @ rows.root)


def _expected(rows: Fitted) -> np.ndarray:
    information = whitened_information(rows, row_information(rows.family, rows.predictors))
    return _reshaped(rows, information, -0.5)


def _hc0(rows: Fitted) -> np.ndarray:
    shares = np.sqrt(rows.weights)  # a row of weight w stands for w independent observations
    scores = rows.spread([np.where(shares > 0, x * shares, 0) for x in rows.scores()[1:]])
    return _reshaped(rows, scores.mT @ scores, 0.5)


def _cluster(rows: Fitted) -> np.ndarray:
    codes = np.asarray(rows.observations.cluster)
    scores = rows.spread([rows.weighted(slope) for slope in rows.scores()[1:]])
    sums = np.stack([totals_by(codes, each) for each in np.moveaxis(scores, 2, 0)], axis=1)
    clusters = (totals_by(codes, rows.weights) > 0).sum(axis=1)
    correction = np.where(clusters > 1, clusters / (clusters - 1), np.nan)
    return _reshaped(rows, sums @ sums.mT * correction[:, None, None], 0.5)


_ROOTS = {"expected": _expected, "hc0": _hc0, "cluster": _cluster}

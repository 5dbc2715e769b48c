"""Leverage and Cook's distance, over the count and zero parts with the dispersion held."""

import numpy as np
import pandas as pd

from jaxcount.inference.covariance import with_observed
from jaxcount.inference.expected import row_information, whitened_information
from jaxcount.inference.fitted import Fitted, by_row, row_table
from jaxcount.inference.model import Model

_SINGULAR = 1e-9


def influence_table(model: Model) -> pd.DataFrame:
    """For one observation of each row. For a GLM, these are the usual two."""
    model.require_maximum("Leverage")
    model.require_uncensored("Leverage")
    parts = len(model.family.parts) - ("dispersion" in model.family.parts)
    divisor = model.estimates.nobs - model.df_residual
    divisor = divisor if model.scale is None else divisor * model.scale

    def work(rows: Fitted) -> list[np.ndarray]:
        rows = rows._replace(root=np.where(rows.flat[..., None], 0, rows.root))
        information = row_information(rows.family, rows.predictors)
        information[parts:] = information[:, parts:] = 0
        total = whitened_information(rows, information)
        finite = np.isfinite(total).all(axis=(1, 2), keepdims=True)
        inverse = np.linalg.pinv(np.where(finite, total, 0), _SINGULAR, hermitian=True)
        moves = np.stack(np.broadcast_arrays(*rows.whitened()[:parts]), axis=2)
        errors = moves @ np.where(finite, inverse, np.nan)[:, None] @ moves.mT  # of the predictors
        hat = np.moveaxis(information[:parts, :parts], (0, 1), (2, 3)) @ errors
        # One scoring step without the observation gives the change in the coefficients.
        others, identity = np.eye(parts) - hat, np.eye(parts)
        replaceable = np.linalg.det(others) > _SINGULAR
        slopes = np.stack(rows.scores()[1 : 1 + parts], axis=2)[..., None]
        pull = np.linalg.solve(np.where(replaceable[..., None, None], others, identity), slopes)
        distance = (pull.mT @ errors @ pull)[..., 0, 0] / divisor[rows.datasets, None]
        found = np.trace(hat, axis1=2, axis2=3), np.where(replaceable, distance, np.nan)
        return [np.where(rows.weights > 0, values, np.nan) for values in found]

    values = by_row(with_observed(model), work, depth=parts * len(model.labels))
    return row_table(model, ("leverage", "cooks_distance"), values)

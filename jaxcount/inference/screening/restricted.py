"""A model's data with the dispersion held, or some coefficients tied: what the tests refit."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field, replace

import numpy as np

from jaxcount.batch.runner import fit_batch
from jaxcount.data import Problem
from jaxcount.inference.model import Model
from jaxcount.observations import Observations


@dataclass(frozen=True, eq=False)
class Restricted:
    """A source of datasets for the batch layer."""

    problem: Problem
    dispersion: np.ndarray | None = None  # (N,) values at which its intercept is held
    bases: Mapping[str, np.ndarray] = field(default_factory=dict)  # (p, fewer) for some parts

    @property
    def sizes(self) -> np.ndarray:
        return self.problem.sizes

    @property
    def terms(self) -> Mapping[str, Sized]:
        return self.problem.terms

    def effort(self) -> np.ndarray:
        return self.problem.effort()

    def observations(self, datasets: np.ndarray) -> Observations:
        observations = self.problem.observations(datasets)
        designs = dict(observations.designs)
        for part, basis in self.bases.items():
            designs[part] = designs[part] @ basis if basis.size else np.zeros((1, 1, 1))
        observations = observations._replace(designs=designs)
        if self.dispersion is None:
            return observations
        return hold_dispersion(observations, self.dispersion[datasets])


def hold_dispersion(observations: Observations, values: np.ndarray) -> Observations:
    """The engine leaves a column of zeros alone, so the offset is then the whole predictor."""
    offset = observations.offsets.get("dispersion", 0) + values[:, None]
    return observations._replace(
        designs={**observations.designs, "dispersion": np.zeros((1, 1, 1))},
        offsets={**observations.offsets, "dispersion": offset},
    )


def fit_restricted(model: Model, source: Restricted) -> Model:
    """The same family fitted to `source`. A held dispersion counts as an aliased coefficient."""
    estimates = fit_batch(model.family, source)
    return replace(model, problem=source.problem, estimates=estimates, cov="observed", scale=None)


def has_one_dispersion(model: Model) -> bool:
    """Whether each dataset has a single dispersion, which can be set beside those of the others."""
    return [term for part, term in model.labels if part == "dispersion"] == ["Intercept"]

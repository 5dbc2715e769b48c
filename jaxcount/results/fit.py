"""One fit, and a batch of them."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.results.messages import explain
from jaxcount.results.methods import Results


class Fit(Results):
    """A model fitted to one dataset."""

    @property
    def status(self) -> str:
        return self.model.status[0]

    @property
    def message(self) -> str:
        """What the status means and what to do about it."""
        return explain(self.model)

    @property
    def loglik(self) -> float:
        return float(self.model.loglik[0])

    @property
    def aic(self) -> float:
        return float(self.model.aic[0])

    @property
    def bic(self) -> float:
        return float(self.model.bic[0])

    @property
    def nobs(self) -> float:
        """The number of observations: rows in use, each as often as its weight says."""
        nobs = float(self.model.estimates.nobs[0])
        return int(nobs) if nobs.is_integer() else nobs

    @property
    def n_params(self) -> int:
        return int(self.model.n_params[0])


class Fits(Results):
    """One model fitted to each of many datasets. `fits[name]` is a full `Fit`."""

    def __len__(self) -> int:
        return len(self.model)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.model.problem.names)

    def __contains__(self, name: Hashable) -> bool:
        return name in self.model.problem.names

    def __getitem__(self, name: Hashable) -> Fit:
        names = self.model.problem.names
        if name not in names:
            raise KeyError(f"There is no dataset {name!r}. The first is {names[0]!r}.")
        place = np.atleast_1d(np.arange(len(names))[names.get_loc(name)])
        if len(place) > 1:
            raise KeyError(f"{len(place)} datasets are named {name!r}. Give them distinct names.")
        return Fit(self.model.select(place, many=False))

    def test(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Test each dataset, with false-discovery adjustment: see `inference.screening.screen`."""
        from jaxcount.inference.screening import screen

        return screen(self.model, *args, **options)

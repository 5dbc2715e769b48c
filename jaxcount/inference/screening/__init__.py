"""One test for each of many datasets, which lend each other what they know of the dispersion."""

from jaxcount.inference.screening.dispersion import dispersion_table
from jaxcount.inference.screening.fdr import adjusted
from jaxcount.inference.screening.per_dataset import screen

__all__ = ["adjusted", "dispersion_table", "screen"]

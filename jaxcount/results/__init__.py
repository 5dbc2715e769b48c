"""What `fit`, `fit_many` and `compare` return."""

from jaxcount.results.comparison import Comparison
from jaxcount.results.fit import Fit, Fits
from jaxcount.results.messages import FitWarning

__all__ = ["Comparison", "Fit", "FitWarning", "Fits"]

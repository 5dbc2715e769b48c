"""The estimation engine, and `mle`, its entry point for JAX programs."""

from jaxcount.core.status import Status
from jaxcount.core.traced import MLE, mle

__all__ = ["MLE", "Status", "mle"]

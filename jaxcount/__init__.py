"""Fast, differentiable maximum-likelihood fits of count models in JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxcount import core, datasets, distributions, families, plots
    from jaxcount.api import compare, fit, fit_many, load
    from jaxcount.batch.cache import enable_compilation_cache
    from jaxcount.data import DroppedRowsWarning, size_factors
    from jaxcount.files import FileWarning, read_counts, read_table
    from jaxcount.results import Comparison, Fit, Fits, FitWarning

__all__ = [
    "Comparison",
    "DroppedRowsWarning",
    "FileWarning",
    "Fit",
    "FitWarning",
    "Fits",
    "compare",
    "core",
    "datasets",
    "distributions",
    "enable_compilation_cache",
    "families",
    "fit",
    "fit_many",
    "load",
    "plots",
    "read_counts",
    "read_table",
    "size_factors",
]

# Names load on first use, so that a JAX program pays nothing for pandas, nor `--help` for JAX.
_HOMES = {
    **dict.fromkeys(["compare", "fit", "fit_many", "load"], "api"),
    **dict.fromkeys(["DroppedRowsWarning", "size_factors"], "data"),
    **dict.fromkeys(["Comparison", "Fit", "Fits", "FitWarning"], "results"),
    **dict.fromkeys(["FileWarning", "read_counts", "read_table"], "files"),
    "enable_compilation_cache": "batch.cache",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"jaxcount.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"jaxcount.{name}")
    raise AttributeError(f"module 'jaxcount' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

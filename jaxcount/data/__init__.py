"""Frames, formulas and arrays to checked NumPy arrays. Nothing here imports JAX."""

from jaxcount.data.new_rows import NewRows
from jaxcount.data.normalize import size_factors
from jaxcount.data.prepare import DroppedRowsWarning, prepare
from jaxcount.data.problem import Problem
from jaxcount.data.variables import Variable

__all__ = ["DroppedRowsWarning", "NewRows", "Problem", "Variable", "prepare", "size_factors"]

"""Spreadsheets and count matrices on this machine, read without JAX."""

from jaxcount.files.matrices import CountMatrix, read_counts
from jaxcount.files.notes import FileWarning
from jaxcount.files.table import read_table

__all__ = ["CountMatrix", "FileWarning", "read_counts", "read_table"]

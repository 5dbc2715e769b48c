"""Helpers that several test files share."""

from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"
DATA = Path(__file__).resolve().parent / "data"

needs_reference = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the full reference data (../shared/reference) is not here"
)

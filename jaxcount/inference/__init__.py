"""Tests, intervals, margins and residuals, each for all of a model's datasets at once."""

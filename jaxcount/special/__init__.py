"""Numerically stable special functions and quadrature."""

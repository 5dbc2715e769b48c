"""The estimation engine."""

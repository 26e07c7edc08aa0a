"""Exact inference by variable elimination, on integer variables."""

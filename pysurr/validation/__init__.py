"""Judges a surrogate as it will be used, and reports on it."""

"""Designs input signals and simulates the original with them."""

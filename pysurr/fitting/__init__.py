"""Identifies surrogates from simulations and logs."""

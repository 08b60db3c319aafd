"""Hybrid testing: the adapter FMU, delay compensators, tracking scores and replay."""

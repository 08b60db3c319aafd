"""Integrates Model Exchange FMUs, so that the master can step them like any other."""

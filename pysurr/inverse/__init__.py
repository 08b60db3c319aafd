"""Recovers what was not measured: unknown inputs and parameters of an FMU."""

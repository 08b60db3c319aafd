"""Writes a surrogate's definition as a native FMU, a pythonfmu FMU or a Modelica block."""

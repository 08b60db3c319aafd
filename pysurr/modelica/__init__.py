"""Exports Modelica models as FMUs, through OpenModelica."""

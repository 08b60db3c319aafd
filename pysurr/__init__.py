"""Turns slow FMUs into fast, checked surrogates and co-simulates them. Each command is a function here."""

from cosim.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)

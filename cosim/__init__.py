"""Runs FMUs, alone or connected."""

from cosim.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)

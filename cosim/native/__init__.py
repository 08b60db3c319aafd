"""Compiled Python that works on raw addresses, so that it can call FMUs and be called like one."""

"""Turns slow FMUs into fast, checked surrogates and co-simulates them. Each command is a function here."""

from cosim.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    {
        "InputError": "cosim.errors",
        "RunError": "cosim.errors",
        "Table": "cosim.signals.table",
        "build": "pysurr.modelica.build",
        "check": "pysurr.conformance.check",
        "convert": "cosim.system.load",
        "demo": "pysurr.studies.demo",
        "export": "pysurr.exporters.export",
        "fit": "pysurr.fitting.fit",
        "info": "pysurr.conformance.info",
        "run": "cosim.master.run",
        "sweep": "cosim.master.sweep",
    }
)

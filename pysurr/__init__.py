"""Turns slow FMUs into fast, checked surrogates and co-simulates them. Each command is a function here."""

from cosim.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    {
        "InputError": "cosim.errors",
        "RunError": "cosim.errors",
        "Table": "cosim.signals.table",
        "adapter": "pysurr.hil.adapter",
        "build": "pysurr.modelica.build",
        "calibrate": "pysurr.inverse.calibrate",
        "check": "pysurr.conformance.check",
        "convert": "cosim.system.load",
        "demo": "pysurr.studies.demo",
        "export": "pysurr.exporters.export",
        "fit": "pysurr.fitting.fit",
        "info": "pysurr.conformance.info",
        "recover": "pysurr.inverse.recover",
        "rig": "cosim.hil.rig",
        "run": "cosim.master.run",
        "sweep": "cosim.master.sweep",
    }
)

"""Turns slow FMUs into fast, checked surrogates and co-simulates them. Each command is a function here."""

from cosim.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    {
        "InputError": "cosim.errors",
        "RunError": "cosim.errors",
        "Table": "cosim.signals.table",
        "adapter": "pysurr.hil.adapter",
        "build": "pysurr.modelica.build",
        "build_all": "pysurr.modelica.build",
        "calibrate": "pysurr.inverse.calibrate",
        "check": "pysurr.conformance.check",
        "compensator": "pysurr.hil.compensator",
        "compose": "pysurr.fitting.hydraulic.compose",
        "convert": "cosim.system.load",
        "demo": "pysurr.studies.demo",
        "estimate_start": "pysurr.fitting.start",
        "export": "pysurr.exporters.export",
        "fit": "pysurr.fitting.fit",
        "info": "pysurr.conformance.info",
        "recover": "pysurr.inverse.recover",
        "replay": "pysurr.hil.replay",
        "rig": "cosim.hil.rig",
        "run": "cosim.master.run",
        "score": "pysurr.fitting.start",
        "sweep": "cosim.master.sweep",
        "track": "pysurr.hil.tracking",
    }
)

"""Runs FMUs, alone or connected."""

from cosim.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    {
        "Column": "cosim.system.signals",
        "InputError": "cosim.errors",
        "Ramp": "cosim.system.signals",
        "RunError": "cosim.errors",
        "Simulation": "cosim.master.simulation",
        "Sine": "cosim.system.signals",
        "Step": "cosim.system.signals",
        "Sweep": "cosim.system.signals",
        "System": "cosim.system.system",
        "Table": "cosim.signals.table",
        "RunFailed": "cosim.master.run",
        "convert": "cosim.system.load",
        "describe": "cosim.fmu.describe",
        "load_system": "cosim.system.load",
        "read_table": "cosim.signals.read",
        "rig": "cosim.hil.rig",
        "run": "cosim.master.run",
        "save_system": "cosim.system.load",
        "sweep": "cosim.master.sweep",
        "write_table": "cosim.signals.write",
    }
)

"""Steps a ring of FMUs in one peer: `master_peers.py PEER FMU COUNT STEPS` prints the seconds per step and the result.

It imports nothing of ours, since PyFMI has a Python of its own. Each peer takes its fastest documented route, and none
records results.
"""

import json
import sys
import time
from pathlib import Path

STEP = 0.01
WARM_UP = 10


def timed(advance, steps):
    advance(WARM_UP)
    began = time.perf_counter()
    advance(steps)
    return (time.perf_counter() - began) / steps


def ecos(fmu, count, steps):
    from ecospy import EcosSimulation, EcosSimulationStructure

    structure = EcosSimulationStructure()
    for i in range(count):
        structure.add_model(f"m{i}", fmu)
    for i in range(count):
        structure.make_real_connection(f"m{i}::y", f"m{(i + 1) % count}::u")
    with EcosSimulation(structure=structure, step_size=STEP) as simulation:
        simulation.init()
        return timed(simulation.step, steps), simulation.get_real("m0::y")


def libcosim(fmu, count, steps):
    from fmpy import read_model_description
    from libcosimpy.CosimExecution import CosimExecution
    from libcosimpy.CosimObserver import CosimObserver
    from libcosimpy.CosimSlave import CosimLocalSlave

    reference = {each.name: each.valueReference for each in read_model_description(fmu).modelVariables}
    execution = CosimExecution.from_step_size(step_size=round(STEP * 1e9))
    slaves = [CosimLocalSlave(fmu_path=fmu, instance_name=f"m{i}") for i in range(count)]
    indices = [execution.add_local_slave(slave) for slave in slaves]
    for i in range(count):
        execution.connect_real_variables(indices[i], reference["y"], indices[(i + 1) % count], reference["u"])
    seconds = timed(execution.step, steps)
    observer = CosimObserver.create_last_value()
    execution.add_observer(observer)
    execution.step(1)
    return seconds, observer.last_real_values(indices[0], [reference["y"]])[0]


def pyfmi(fmu, count, steps):
    from pyfmi import Master, load_fmu

    models = [load_fmu(fmu, kind="CS") for _ in range(count)]
    master = Master(models, [(models[i], "y", models[(i + 1) % count], "u") for i in range(count)])
    options = master.simulate_options()
    options.update(step_size=STEP, result_handling=None, linear_correction=False)
    now = 0.0

    def advance(count):
        nonlocal now
        master.simulate(start_time=now, final_time=now + count * STEP, options=options)
        options["initialize"], now = False, now + count * STEP

    return timed(advance, steps), float(models[0].get("y")[0])


def fmpy(fmu, count, steps):
    from fmpy import extract, instantiate_fmu, read_model_description

    description, folder = read_model_description(fmu), extract(fmu, Path("unpacked").absolute())
    reference = {each.name: [each.valueReference] for each in description.modelVariables}
    models = [instantiate_fmu(folder, description, "CoSimulation") for _ in range(count)]
    for model in models:
        model.setupExperiment(startTime=0)
        model.enterInitializationMode()
        model.exitInitializationMode()
    u, y, taken = reference["u"], reference["y"], 0

    def advance(count):
        nonlocal taken
        for index in range(taken, taken + count):
            outputs = [model.getReal(y) for model in models]
            for i, model in enumerate(models):
                model.setReal(u, outputs[i - 1])
                model.doStep(index * STEP, STEP)
        taken += count

    return timed(advance, steps), models[0].getReal(y)[0]


if __name__ == "__main__":
    peer, fmu, count, steps = sys.argv[1:]
    Path("result.json").write_text(json.dumps(globals()[peer](fmu, int(count), int(steps))))

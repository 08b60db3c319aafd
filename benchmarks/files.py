"""How long reading and writing take, beside FMPy.

python benchmarks/files.py
"""

import gc
import tempfile
import time
import zipfile
from pathlib import Path

import fmpy.util
import numpy as np

import cosim


def seconds(job, *arguments, **options):
    gc.collect()
    start = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - start


def show(job, ours, theirs=None):
    print(f"{job:<46}{ours:>9.3f}" + ("" if theirs is None else f"{theirs:>9.3f}{theirs / ours:>7.1f}"), flush=True)


def tables(folder, rows):
    signals = np.random.default_rng(0).normal(size=(4, rows)).cumsum(axis=1)
    table = cosim.Table(np.arange(rows) / 1000, dict(zip("abcd", signals, strict=True)))
    records = np.rec.fromarrays([table.time, *signals], names=["time", *table.names])
    csv, parquet, german = folder / "a.csv", folder / "a.parquet", folder / "b.csv"
    results = {"write CSV": (seconds(cosim.write_table, table, csv), seconds(fmpy.util.write_csv, german, records))}
    german.write_text(csv.read_text().replace(",", ";").replace(".", ","))
    results["read CSV"] = seconds(cosim.read_table, csv), seconds(fmpy.util.read_csv, csv)
    results["read CSV with decimal commas"] = (seconds(cosim.read_table, german),)
    results["write Parquet"] = (seconds(cosim.write_table, table, parquet),)
    results["read Parquet"] = (seconds(cosim.read_table, parquet),)
    return results


def description(folder, count):
    """Parts as a Modelica tool writes them: parameters, a state and its derivative, an input, an output and locals."""
    parts = [
        ("k", 'causality="parameter" variability="fixed"', '<Real unit="N/m" start="{n}.5" min="0"/>'),
        ("on", 'causality="parameter" variability="fixed"', '<Boolean start="true"/>'),
        ("x", 'initial="exact"', '<Real declaredType="Position" start="0.{n}" nominal="0.01"/>'),
        ("der(x)", "", '<Real unit="m/s" derivative="{n}"/>'),
        ("u", 'causality="input"', '<Real unit="N" start="0"/>'),
        ("y", 'causality="output"', '<Real declaredType="Position"/>'),
        ("mode", 'variability="discrete"', "<Integer/>"),
        *((f"flange{each}.f", "", '<Real unit="N"/>') for each in range(3)),
    ]
    variables = "".join(
        f'<ScalarVariable name="part[{n // 10}].{name}" valueReference="{n}" description="The {name} of a part" '
        f"{roles}>\n    {typed.format(n=n)}\n  </ScalarVariable>\n"
        for n, (name, roles, typed) in enumerate(parts * (count // 10))
    )
    outputs, derivatives = (
        "".join(f'<Unknown index="{n + at}" dependencies="{n + 3} {n + 5}"/>\n' for n in range(0, count, 10))
        for at in (6, 4)
    )
    with zipfile.ZipFile(path := folder / f"{count}.fmu", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "modelDescription.xml",
            '<fmiModelDescription fmiVersion="2.0" modelName="m" guid="g"><CoSimulation modelIdentifier="m"/>'
            '<TypeDefinitions><SimpleType name="Position"><Real unit="m"/></SimpleType></TypeDefinitions>'
            f"<ModelVariables>{variables}</ModelVariables><ModelStructure><Outputs>{outputs}</Outputs>"
            f"<Derivatives>{derivatives}</Derivatives><InitialUnknowns>{outputs}</InitialUnknowns></ModelStructure>"
            "</fmiModelDescription>",
        )
    return seconds(cosim.describe, path), seconds(fmpy.read_model_description, path, validate=False)


def main():
    print(f"{'seconds':<46}{'pysurr':>9}{'FMPy':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tables(folder, 10), description(folder, 10)  # imports are not what is measured
        for rows in (100_000, 1_000_000):
            for job, times in tables(folder, rows).items():
                show(f"{job}, {rows:,} × 5", *times)
        for count in (10_000, 100_000):
            show(f"describe {count:,} variables", *description(folder, count))


if __name__ == "__main__":
    main()

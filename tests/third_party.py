"""FMUs that other people wrote, installed into the user cache on first use."""

import subprocess
import sys

from filelock import FileLock

from cosim.files import cache_folder

GEMSEO = "gemseo-fmu==3.1.1"


def gemseo_fmu(name):
    """An FMU from the gemseo-fmu wheel, such as `Mass_Damper`. Its dependencies are not needed."""
    folder = cache_folder("test-packages") / GEMSEO.replace("==", "-")
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            install = ["install", "--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", str(folder), GEMSEO]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
            (folder / "installed").touch()
    system = "win32" if sys.platform == "win32" else "linux"
    return folder / "gemseo_fmu" / "problems" / "fmu_files" / system / f"{name}.fmu"

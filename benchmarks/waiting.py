"""What a user waits for: import, first compilation, and a whole command."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import Result, timed


def seconds(*arguments, folder, repeats=3):
    """Time a new Python process whose numba cache is in `folder`."""
    command, variables = [sys.executable, *arguments], os.environ | {"NUMBA_CACHE_DIR": folder}
    options = {"cwd": folder, "env": variables, "check": True, "capture_output": True}
    return timed(lambda: subprocess.run(command, **options), repeats=repeats)[0]


def run():
    with tempfile.TemporaryDirectory() as folder:
        ours = seconds("-c", "import ssbrl", folder=folder, repeats=7)
        floor = seconds("-c", "import gymnasium, numba, scipy.sparse", folder=folder, repeats=7)
        name = "import ssbrl / Gymnasium, numba and scipy.sparse alone"
        yield Result(name, ours / floor, detail=f"{ours:.2f} s")

        command = ("-m", "ssbrl", "train", "Millionaire")
        first = seconds(*command, folder=folder, repeats=1)
        yield Result("ssbrl train Millionaire, with compilation", first, "s")
        yield Result("ssbrl train Millionaire, afterwards", seconds(*command, folder=folder), "s")

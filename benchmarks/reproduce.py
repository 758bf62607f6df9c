"""The full `ssbrl reproduce`, on one core and on two."""

import tempfile

from benchmarks.harness import Result
from benchmarks.waiting import seconds


def run():
    with tempfile.TemporaryDirectory() as folder:
        command = ("-m", "ssbrl", "reproduce")
        seconds(*command, "--quick", folder=folder, repeats=1)
        one, two = (seconds(*command, "--jobs", n, folder=folder, repeats=1) for n in "12")
        yield Result("ssbrl reproduce on two cores", two, "s", at_most=300)
        yield Result("speed-up over one core", one / two, detail=f"{one:.0f} s", at_least=1.7)

"""Many runs at once: sweeps, and the experiments of the two papers."""

from ssbrl.experiments.results import Failure, SweepResult
from ssbrl.experiments.sweeping import sweep

"""Exact optima of known models."""

from ssbrl.solvers.dispatch import solve
from ssbrl.solvers.solutions import GameSolution, OutcomeSolution

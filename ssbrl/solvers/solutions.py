"""What the exact solvers return."""

from dataclasses import dataclass, field

from ssbrl.aliases import Floats
from ssbrl.policies import TabularPolicy


@dataclass(frozen=True, eq=False)
class OutcomeSolution:
    """An unbeatable policy, its distribution over outcomes, and what a best response gains."""

    policy: TabularPolicy
    outcomes: Floats
    gap: float
    iterations: int


@dataclass(frozen=True, eq=False)
class GameSolution:
    """Minimax policies, values [S] and the value at the start.

    `gap` bounds both max |values - v*| and what a best response gains against either policy.
    """

    policy: TabularPolicy
    opponent_policy: TabularPolicy
    values: Floats = field(repr=False)
    value: float
    gap: float
    iterations: int

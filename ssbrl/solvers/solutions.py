"""What the exact solvers return."""

from dataclasses import dataclass, field

from ssbrl.aliases import Floats
from ssbrl.policies import TabularPolicy


@dataclass(frozen=True, eq=False)
class OutcomeSolution:
    """The optimum of an OutcomeMDP.

    policy: a policy that no other beats by more than `gap`.
    outcomes: [F], its chance of each outcome.
    gap: a bound on the margin by which a best response beats it, rounding included.
    iterations: how many the method took.
    """

    policy: TabularPolicy
    outcomes: Floats
    gap: float
    iterations: int


@dataclass(frozen=True, eq=False)
class GameSolution:
    """The optimum of a game or an MDP.

    policy, opponent_policy: minimax policies of the first player and of the second.
    values: [S], what each state is worth to the first player.
    value: their mean over the start.
    gap: a bound on max |values - v*|, and on what a best response gains against either policy,
        rounding included.
    iterations: how many the method took.
    """

    policy: TabularPolicy
    opponent_policy: TabularPolicy
    values: Floats = field(repr=False)
    value: float
    gap: float
    iterations: int

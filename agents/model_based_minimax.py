"""A policy from a log that leaves the logged play only as far as the evidence supports.

The greedy policy of the counted model trusts its errors, and forgets that whoever wrote the log
knew something. This learner fits a prior to the log, under which the logger may have known best,
and improves on the logged behaviour by policy iteration on the posterior.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from ssbrl import checks
from ssbrl.agents.model_based.edges import Edges
from ssbrl.agents.model_based.improvement import Improvement
from ssbrl.agents.model_based.loops import endings_of, refuse_unbounded
from ssbrl.aliases import Floats
from ssbrl.data import Transitions
from ssbrl.data.tally import Tally
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.io.archive import Tree
from ssbrl.models import MarkovGame
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.solvers.minimax import optimum
from ssbrl.spaces import is_finite
from ssbrl.training.batch import FIT_STACKLEVEL, Batch, BatchAgent, choice_shape, table_policy
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row


@built_in(steps=10_000)
class ModelBasedMinimax(BatchAgent):
    """Learns a policy from a log of an MDP or a game over finite states, with nothing to tune.

    source: an env, a model or Transitions, which gives the spaces and perhaps the discount.
    discount: by default the source's. It may be 1 if episodes end and no loop pays for ever.
    unseen: "avoid" keeps each player off the actions that a state's log never shows, but does not
        count on the other keeping off them. With "allow" they are expected to be like the rest.
    seed: fixes the plausible games that a mixed policy is hedged over.

    Each iteration is a step of policy iteration. The history's "value" is the learner's own
    opinion, as a mean over the logged states: for a number to trust, use `cross_validate`.

    >>> log = ssbrl.Transitions([0] * 20, [0, 1] * 10, [0.0, 1.0] * 10, [0] * 20, discount=0.5)
    >>> history = ssbrl.train(agent := ssbrl.ModelBasedMinimax(log), log, seed=0)
    >>> agent.policy.probabilities.tolist()
    [[0.0, 1.0]]
    """

    learns_values = True

    def __init__(
        self,
        source: Source,
        *,
        discount: float | None = None,
        unseen: str = "avoid",
        seed: int | None = None,
    ) -> None:
        if not is_finite(observed := signature_of(source).observation_space):
            raise ValueError(
                f"ModelBasedMinimax needs finite observations, but this source has {observed}. "
                "Bin them, or use LSPI with features."
            )
        self._unseen = checks.one_of("unseen", unseen, ("avoid", "allow"))
        super().__init__(source, discount=discount, seed=seed)
        states, *widths = choice_shape(self.signature)
        self._strategies = [np.full((states, width), 1 / width) for width in widths]
        # A mixed strategy is costly, so during a run it is worked out only when it is read.
        self._pending: dict[int, Callable[[], Floats]] = {}

    def check_endings(self, log: Transitions) -> None:
        if not log.terminated.any():
            raise ValueError(
                "With a discount of 1 every policy must end, or its value may be unbounded, but no "
                "step of this log is terminated. Mark the last steps, or use a discount below 1."
            )

    def fit(self, log: Batch) -> Iterator[Row]:
        """Yield a row of the history for each iteration on `log`. `train` calls this."""
        if isinstance(log, MarkovGame):
            solution = optimum(log)
            mixes = (solution.row, solution.column)
            self._strategies = [log.by_observation(mix, 1 / mix.shape[1]) for mix in mixes]
            value = np.nanmean(log.by_observation(solution.values, np.nan))
            yield {"value": float(value), "status": "converged"}
            return
        if log.outcome_labels and not log.rewards.any():
            advice = "This log has outcomes but no rewards. Use ModelBasedSSB(log, preference=...)."
            warnings.warn(advice, stacklevel=FIT_STACKLEVEL)
        if not (kept := self.fit_state):
            kept["seed"] = int(self.rng.integers(2**63))
        # The first release kept a table for each iteration.
        replayed = kept.get("iterations", len(kept.pop("q", ())))
        endings = endings_of(log, log.terminated - 1, self.discount)
        seats = [
            Improvement(Edges(log, endings, player), self.discount, self._unseen, kept["seed"])
            for player in range(1 if self.opponent_space is None else 2)
        ]
        try:
            for iteration in count(1):
                for player, seat in enumerate(seats):
                    if not seat.is_settled:
                        seat.step()
                        self._pending[player] = partial(_over_observations, seat, log.tally, player)
                        if self.discount == 1:
                            refuse_unbounded(seat, log)
                if iteration > replayed:
                    kept["iterations"] = iteration
                    is_exact = all(seat.is_settled and seat.is_certain for seat in seats)
                    status = "converged" if is_exact else "running"
                    yield {"value": seats[0].mean_value, "status": status}
        finally:
            self._strategies = [self._strategy(0), self._strategy(1)]

    def _strategy(self, player: int) -> Floats:
        if player in self._pending:
            self._strategies[player] = self._pending.pop(player)()
        return self._strategies[player]

    def make_policy(self, player: int) -> TabularPolicy:
        return table_policy(self.signature, self._strategy(player), player)

    def get_settings(self) -> Tree:
        return super().get_settings() | {"unseen": self._unseen}

    def get_state(self) -> Tree:
        return super().get_state() | {"strategies": [self._strategy(0), self._strategy(1)]}

    def set_state(self, state: Tree) -> None:
        for table, saved in zip(self._strategies, state["strategies"], strict=True):
            table[:] = saved
        self._pending.clear()
        super().set_state(state)


def _over_observations(seat: Improvement, tally: Tally, player: int) -> Floats:
    """Return a strategy over all observations, which is uniform where the log never acts."""
    table = normalised(tally.choices("allow")[player].astype(float), True)
    table[seat.edges.states] = seat.strategy()
    return table

"""An explorer at work: how it numbers what it meets, what it is paid, and the model that it gives.

It is paid what each outcome scores against the equilibrium of its model. Where it tells no outcomes
apart, or has too few episodes for each of many starts, optimism leads it to what is least tried.
"""

import numpy as np
from scipy import sparse

from ssbrl.agents.online.explorer import (
    count_step,
    explorer_state,
    new_explorer,
    optimistic_action,
    restored_explorer,
    set_payoffs,
    spare_edges,
    with_more_outcomes,
    with_spare_edges,
)
from ssbrl.agents.tabular.cautious_model import PRIOR_COUNT, CautiousModel
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import direct
from ssbrl.io.archive import Tree
from ssbrl.models import OutcomeMDP
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import normalised
from ssbrl.preferences import Preference

FEWEST_EPISODES = 30  # for each start under `same_start`, before solving for them all pays

_optimistic_action, _count_step = direct(optimistic_action), direct(count_step)


class Exploration:
    """mask: [S, A], which the learner keeps up to date.
    outcomes: how many it tells apart at first. Others are added as they are met.
    rows: 1, or under `same_start` one for each state.
    state_of: [observations], if the states are those of an inner env.
    is_even: whether all outcomes count as one.
    """

    def __init__(
        self, mask: Bools, outcomes: int, rows: int, state_of: Ints | None, is_even: bool
    ) -> None:
        self.outcomes, self._rows, self._state_of, self.is_even = outcomes, rows, state_of, is_even
        self.explorer, self._spare = new_explorer(mask, rows * outcomes), 0

    @property
    def visits(self) -> Ints:
        """[observations, A]"""
        visits = self.explorer.pairs["visits"]
        return visits.copy() if self._state_of is None else visits[self._state_of]

    def choose(self, observation: int, tie_breaker: float) -> int:
        state = observation if self._state_of is None else self._state_of.item(observation)
        return _optimistic_action(self.explorer, state, tie_breaker)

    def count(
        self, state: int, action: int, successor: int, outcome: int, row: int, is_start: bool
    ) -> None:
        """Count a step between observations."""
        if self._state_of is not None:
            state, successor, row = self._state_of.item(state), self._state_of.item(successor), 0
        if outcome != NO_OUTCOME:
            if (outcome := 0 if self.is_even else outcome) >= self.outcomes:
                self.explorer = with_more_outcomes(self.explorer, self._rows, outcome + 1)
                self.outcomes = outcome + 1
            successor = len(self.explorer.mask) + row * self.outcomes + outcome
        self._spare = (self._spare or self.make_room()) - 1
        _count_step(self.explorer, state, action, successor, is_start)

    def make_room(self) -> int:
        """Return how many steps can now be counted, which is at least one."""
        self.explorer, self._spare = with_spare_edges(self.explorer), 0
        return spare_edges(self.explorer)

    def aim(self, matrix: Floats, step_cost: float, is_listed: bool) -> None:
        """Renew the payoffs, under a preference [outcomes, outcomes].

        is_listed: whether those are all the outcomes. Otherwise a better may yet be met.
        """
        explorer, rows, payoffs = self.explorer, np.zeros(1, int), np.zeros((1, self.outcomes))
        if self._rows > 1 and explorer.starts.any():
            known = explorer.known[: explorer.summary["known"][0]]
            rows = known[explorer.starts[known] > 0]
        is_early = len(rows) > 1 and explorer.starts.sum() < FEWEST_EPISODES * len(rows)
        if not (self.is_even or is_early):
            payoffs = self.model().equilibrium(matrix).payoffs
        hope = 1.0 if self.is_even or is_early or not is_listed else -np.inf
        set_payoffs(explorer, rows, payoffs, step_cost, hope)

    def model(self) -> CautiousModel:
        """Return the model over the states that were acted in, in order of discovery."""
        known = self.explorer.known[: self.explorer.summary["known"][0]].copy()
        model = self._counted(known) if len(known) else None
        return CautiousModel(model, known, self.explorer.mask.shape)

    def _counted(self, known: Ints) -> OutcomeMDP:
        explorer, outcomes = self.explorer, self.outcomes
        states, width = explorer.mask.shape
        edges = explorer.edges[1 : 1 + explorer.summary["edges"][0]]
        pairs, unknown = len(known) * width, len(known) + outcomes
        numbers = np.full(states + outcomes, unknown)
        numbers[known], numbers[states:] = np.arange(len(known)), np.arange(len(known), unknown)

        state, action = np.divmod(edges["pair"], width)
        # The dynamics are the same whichever start an outcome was counted under.
        successors = np.minimum(
            edges["successor"], states + (edges["successor"] - states) % outcomes
        )
        rows = np.concatenate([numbers[state] * width + action, np.arange(pairs)])
        columns = np.concatenate([numbers[successors], np.full(pairs, unknown)])
        counts = np.concatenate([edges["count"], np.full(pairs, PRIOR_COUNT)])
        chances = counts / np.bincount(rows, weights=counts)[rows]
        return OutcomeMDP(
            sparse.csr_array((chances, (rows, columns)), shape=(pairs, unknown + 1)),
            Preference(np.zeros((outcomes + 1, outcomes + 1))),
            start=normalised(explorer.starts[known], 1.0),
            mask=explorer.mask[known],
            same_start=self._rows > 1,
        )

    def get_state(self) -> Tree:
        return explorer_state(self.explorer)

    def set_state(self, state: Tree) -> None:
        mask = self.explorer.mask
        self.outcomes = max((len(state["values"]) - len(mask)) // self._rows, self.outcomes)
        self.explorer, self._spare = restored_explorer(state, mask, self._rows * self.outcomes), 0

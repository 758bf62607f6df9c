"""Howard's (1960) policy iteration on the total reward of an MDP, with proven bounds.

A discount is a chance of ending. The advantage of a row, r + P v - v(s), is computed from the
differences v(t) - v(s), so it keeps its digits however long the episodes are. Values u under which
no row has a positive advantage are an upper bound, and those under which no row of a policy has a
negative one are a lower bound on what it earns.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.compiled import kernel
from ssbrl.errors import ConvergenceError
from ssbrl.linalg import EPSILON, Rows, components
from ssbrl.models import MarkovGame
from ssbrl.models.graphs import Graph
from ssbrl.solvers.chains import Chain
from ssbrl.solvers.linear import ChainSolver
from ssbrl.solvers.sweeps import Limits, Turns, sweep_turns

PATIENCE = 8
LOOKAHEAD = Limits(24, relative=1e-6, tie=1e-14)
REFINING_ACCURACY = 1e-6
ATTEMPTS = 3
TOO_LONG = (
    "Under some policy, episodes are too long for their results to be computed precisely. "
    "Give the model a horizon, or a lower discount."
)


class GainingLoopError(ConvergenceError):
    """An improvement led to a policy that never ends, from the states flagged in `solution`."""


class Mdp(NamedTuple):
    graph: Graph
    usable: Bools  # [rows]
    rewards: Floats  # [rows], expected
    sizes: Floats  # [rows], the expected absolute rewards
    lengths: Ints  # [rows], how many entries went into those
    discount: float

    @classmethod
    def of(cls, game: MarkovGame) -> "Mdp":
        """Return the MDP in which one player picks the actions of both."""
        rows = (game.playable.ravel(), game.mean_rewards.ravel(), game.reward_sizes.ravel())
        return cls(game.graph, *rows, game.moves.lengths, game.discount)

    def stopped(self, rows: Bools) -> "Mdp":
        """Return the MDP in which the flagged rows are usable, and end at once, unpaid."""
        if not rows.any():
            return self
        onward = self.graph.onward.copy()
        onward.data[rows[self.graph.entry_rows]] = 0.0
        onward.eliminate_zeros()
        graph = Graph(onward, np.where(rows, 1.0, self.graph.ending), self.graph.owners)
        paid = (self.rewards * ~rows, self.sizes * ~rows)
        return Mdp(graph, self.usable | rows, *paid, self.lengths, self.discount)


class Advantages(NamedTuple):
    gains: Floats  # [rows]
    error: Floats  # [rows], a bound on their rounding error
    resolution: Floats  # [rows], how far they move when the values' last digits do


class Howard:
    """The MDP of the usable rows, in which each group of states has become one state.

    A row is repeated until it leaves its group, and one that never does is dropped. Every state
    must be able to end. A policy is a row for each state, and `sources` has their old numbers.
    """

    def __init__(self, mdp: Mdp, groups: Ints) -> None:
        graph, usable, discount = mdp.graph, mdp.usable, mdp.discount
        rows, targets, owners = graph.entry_rows, groups[graph.rows.targets], groups[graph.owners]
        going = usable[rows] & (targets != owners[rows]) & (discount > 0)
        chances = discount * graph.rows.chances[going]
        ending = graph.ending + (1 - discount) * (graph.onward @ np.ones(graph.states))
        leaving = ending + np.bincount(rows[going], chances, len(ending))
        first = np.append(0, going.cumsum())[graph.rows.first]
        arrays = (chances / leaving[rows[going]], targets[going].astype(np.int32), first)
        onward = sparse.csr_array(arrays, shape=(len(ending), groups.max() + 1))

        kept = np.flatnonzero(usable & (leaving > 0))
        self.sources = kept = kept[np.argsort(owners[kept], kind="stable")]
        self.leaving = leaving[kept]
        self.graph = Graph(onward[kept], ending[kept] / self.leaving, owners[kept])
        # Each chance has been through a few operations, and each sum adds one for every entry.
        self._rounding = EPSILON / 2 * (9 + mdp.lengths[kept])
        self._components, self._discount = components(*self.graph.links()), discount
        self._solver = ChainSolver(self.graph.states)
        self._last: tuple[Ints, Chain] | None = None

    def per_exit(self, amounts: Floats) -> Floats:
        """Return what each row has paid by the time that it leaves, given the old rows' amounts."""
        return amounts[self.sources] / self.leaving

    def ending_policy(self, scores: Floats) -> Ints:
        """Return the rows of highest score; and where those would never end, rows that do."""
        policy, everything = self.graph.best(scores), np.ones(len(scores), bool)
        if not (stuck := self._stuck(policy)).any():
            return policy
        distances = self.graph.distances(everything, ~stuck)
        return np.where(stuck, self.graph.heading(everything, distances), policy)

    def quickest_policy(self) -> Ints:
        """Return rows that head for the nearest ending."""
        everything = np.ones(len(self.sources), bool)
        return self.graph.heading(everything, self.graph.distances(everything))

    def advantages(self, rewards: Floats, values: Floats) -> Advantages:
        return self._advantages(rewards, values, np.arange(len(rewards)))

    def evaluate(self, rewards: Floats, policy: Ints, values: Floats, slack: Floats) -> Floats:
        """Return a policy's values, refining a guess until each advantage is within its slack."""
        least, failures = np.inf, 0
        while failures < PATIENCE:
            residual, error, resolution = self._advantages(rewards, values, policy)
            sizes, allowed = np.abs(residual), error + resolution + slack[policy]
            if (sizes <= allowed).all():
                return values
            # The last digits of large values must not drown out the errors of small ones.
            left = sizes[~(sizes <= allowed)].max()
            residual[(sizes <= allowed / 2) | (sizes > left)] = 0.0
            least, failures = min(least, left), failures + (not left < least / 4)
            try:
                values = values + self._solver.solve(
                    self._chain(policy), residual, REFINING_ACCURACY
                )
            except np.linalg.LinAlgError:
                break
            if not np.abs(values).max() < 1e305:
                break
        raise ConvergenceError(TOO_LONG)

    def improve(
        self,
        rewards: Floats,
        policy: Ints,
        values: Floats,
        slack: Floats,
        *,
        widest: float = np.inf,
    ) -> tuple[Ints, Floats]:
        """Return a policy on which no row improves by more than its slack, and its values.

        widest: a value at which to give up.
        """
        seen = set()
        while True:
            values = self.evaluate(rewards, policy, values, slack)
            if values.max() > widest:
                raise ConvergenceError(TOO_LONG)
            seen.add(hash(policy.tobytes()))
            gains, error, resolution = self.advantages(rewards, values)
            gains -= 2 * (error + resolution + slack)
            gains[policy] = 0.0
            if gains.max() <= 0:
                return policy, values
            # Sweeping the gains carries an improvement along a whole corridor in one step.
            better, turns = policy.copy(), Turns.of_mdp(self.graph.rows, self.graph.owned, gains)
            sweep_turns(self._components, turns, LOOKAHEAD, np.zeros(len(values)), better)
            if hash(better.tobytes()) in seen:
                return policy, values
            if (stuck := self._stuck(better)).any():
                raise GainingLoopError(
                    "Play can go on for ever in a loop whose rewards cancel, so they have no "
                    "total. Use a discount below 1.",
                    solution=stuck,
                )
            policy = better

    def correction(
        self,
        rewards: Floats,
        sizes: Floats,
        policy: Ints,
        values: Floats,
        sign: int,
        *,
        widest: float = np.inf,
    ) -> tuple[Ints, Floats]:
        """Return a policy and e, where values + e is a bound: from above, or with sign -1 below.

        It solves the MDP that pays the advantages, give or take a margin. So e also has the digits
        that the values lack. `sizes` are the rows' expected absolute rewards.
        """
        gains, error, resolution = self.advantages(rewards, values)
        error += self._rounding * (sizes - np.abs(rewards))
        margin, shift = 1.25 * error + 1e-9 * resolution + negligible(sizes), np.zeros(len(values))
        for _ in range(ATTEMPTS):
            policy, shift = self.improve(
                gains + sign * margin, policy, shift, margin / 32, widest=widest
            )
            left, rounding, resolution = self.advantages(gains + sign * error, shift)
            if (sign * left + rounding <= 0)[policy if sign < 0 else slice(None)].all():
                return policy, shift
            margin = margin + 16 * (rounding + resolution)
        raise ConvergenceError(TOO_LONG)

    def _advantages(self, rewards: Floats, values: Floats, chosen: Ints) -> Advantages:
        out, graph = Advantages(*np.empty((3, len(chosen)))), self.graph
        _differences(graph.rows, graph.ending, graph.owners, rewards, values, chosen, out)
        return out._replace(error=out.error * self._rounding[chosen])

    def _stuck(self, policy: Ints) -> Bools:
        if self._discount < 1:
            return np.zeros(len(policy), bool)
        played = np.zeros(len(self.sources), bool)
        played[policy] = True
        return np.isinf(self.graph.distances(played))

    def _chain(self, policy: Ints) -> Chain:
        """Return the same chain for the same policy, so that its factors are used again."""
        if self._last is None or (self._last[0] != policy).any():
            self._last = (policy, Chain.split(Rows.of(self.graph.onward[policy])))
        return self._last[1]


def negligible(sizes: Floats) -> float:
    """Return an amount that is far below the last digit of the smallest reward."""
    return EPSILON**2 * float(sizes.min(where=sizes > 0, initial=sizes.max()))


@kernel
def _differences(
    rows: Rows,
    ending: Floats,
    owners: Ints,
    rewards: Floats,
    values: Floats,
    chosen: Ints,
    out: Advantages,
) -> None:
    """Fill `out` for the chosen rows. Its `error` gets the size of the terms that were added."""
    for i in range(len(chosen)):
        row = chosen[i]
        own = values[owners[row]]
        gain, terms = rewards[row] - ending[row] * own, abs(rewards[row]) + ending[row] * abs(own)
        size = abs(own)
        for entry in range(np.uint64(rows.first[row]), np.uint64(rows.first[row + 1])):
            chance, value = rows.chances[entry], values[np.uint64(rows.targets[entry])]
            gain += chance * (value - own)
            terms += chance * abs(value - own)
            size += chance * abs(value)
        out.gains[i], out.error[i], out.resolution[i] = gain, terms, 2 * EPSILON * size

"""A policy from a log that leaves the logged play only as far as the evidence supports.

The greedy policy of the counted model trusts its own luck, and forgets that whoever wrote the log
knew something. So this is policy iteration (Howard, 1960), from the logged play, on values that
are shrunk by empirical Bayes (Fay and Herriot, 1979). Each iteration *measures* each logged
choice by its mean target r + discount * v(s'), whose error comes from few tries of it and few
visits to where it leads. It *shrinks* those towards one prior that is fitted to all states:
actions differ at random, or else the logger is an expert and the rarer an action the worse. It
*chooses* the best posterior mean, less a fifth of a standard deviation, and *evaluates* that
choice. In a game, each player's actions are measured against the other's logged mix, and the
final policy is the mix whose worst case is best on average over games drawn from the posterior.

`offline/policy_iteration.py` is that loop, over `targets.py`, `shrinkage.py` and `games.py`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from ssbrl import checks
from ssbrl.agents.offline.policy_iteration import PolicyIteration
from ssbrl.aliases import Bools, Floats
from ssbrl.data import Transitions, check_countable
from ssbrl.data.counts import Counts
from ssbrl.data.discount import EPISODES_TO_BELIEVE
from ssbrl.estimation.markov import LAST_ACTION, not_markov, telling_past
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.io.archive import Tree
from ssbrl.models import MarkovGame
from ssbrl.policies import TabularPolicy
from ssbrl.solvers.minimax import optimum
from ssbrl.spaces import Index, is_finite
from ssbrl.training.batch import Batch, BatchAgent, choice_shape, table_policy
from ssbrl.training.registry import built_in
from ssbrl.training.run import Row


@built_in(steps=10_000)
class ModelBasedMinimax(BatchAgent):
    """Learns a policy from a log of an MDP or a game over finite states, with nothing to tune.

    source: an env, a model or Transitions, which gives the spaces and perhaps the discount.
    discount: by default the source's. It may be 1 if episodes end and no loop pays for ever.
    unseen: "avoid" keeps each player off the actions that a state's log never shows, and values a
        state that was only entered among the worst. With "allow" both are like the rest.
    seed: fixes the plausible games that a mixed policy is hedged over.

    Each `train` fits afresh, and iterates until the policy settles. In self-play the rounds before
    the last take one iteration each. The history's "value" is the learner's own opinion, as a mean
    over the logged states: for a number to trust, use `cross_validate`.

    >>> log = ssbrl.Transitions([0] * 20, [0, 1] * 10, [0.0, 1.0] * 10, [0] * 20, discount=0.5)
    >>> history = ssbrl.train(agent := ssbrl.ModelBasedMinimax(log), log, seed=0)
    >>> agent.policy.probabilities.tolist()
    [[0.0, 1.0]]
    """

    learns_values = _is_tabular = True
    default_iterations = 10_000  # News of a distant prize may travel one state in each.

    def __init__(
        self,
        source: Source,
        *,
        discount: float | None = None,
        unseen: str = "avoid",
        seed: int | None = None,
    ) -> None:
        if isinstance(source, Transitions):
            _check_log(source := source.within(source.signature.tabular()))
        if not is_finite(observed := signature_of(source).tabular().observation_space):
            raise ValueError(
                f"ModelBasedMinimax needs finite observations, but this source has {observed}. "
                "FittedQ and DeepMinimax learn from those."
            )
        self._unseen = checks.one_of("unseen", unseen, ("avoid", "allow"))
        super().__init__(source, discount=discount, seed=seed)
        states, *widths = choice_shape(self.signature)
        self._strategies = [np.full((states, width), 1 / width) for width in widths]
        # A mixed strategy is costly, so during a run it is worked out only when it is read.
        self._pending: dict[int, Callable[[], Floats]] = {}

    def fit(self, log: Batch) -> Iterator[Row]:
        """Yield a row of the history for each iteration on `log`. `train` calls this."""
        if isinstance(log, MarkovGame):
            solution = optimum(log)
            mixes = (solution.row, solution.column)
            self._strategies = [log.by_observation(mix, 1 / mix.shape[1]) for mix in mixes]
            value = np.nanmean(log.by_observation(solution.values, np.nan))
            yield {"value": float(value), "status": "converged"}
            return
        if not (kept := self.fit_state):
            kept["seed"] = int(self.rng.integers(2**63))
        # The first release kept a table for each iteration.
        replayed = kept.get("iterations", len(kept.pop("q", ())))
        seats = self._seats(log, None)
        try:
            for iteration in count(1):
                for player, seat in enumerate(seats):
                    if not seat.settled:
                        seat.step()
                        self._pending[player] = partial(self._table, seat, kept["seed"])
                if iteration > replayed:
                    kept["iterations"] = iteration
                    status = "converged" if all(seat.settled for seat in seats) else "running"
                    yield {"value": _value(seats[0], log), "status": status}
        finally:
            self._strategies = [self._strategy(0), self._strategy(1)]

    def fit_between_rounds(self, log: Transitions) -> Row:
        """Take one iteration on `log`, from the present policies, and return its row."""
        counts = log.counts
        own, other = (self._strategy(player)[counts.states] for player in (0, 1))
        # Where the log lacks what they play, the logged play stands in.
        chances = own[counts.owners, counts.actions] * other[counts.owners, counts.replies]
        chances += 1e-9 * counts.tries
        seats = self._seats(log, chances / np.bincount(counts.owners, chances)[counts.owners])
        for player, seat in enumerate(seats):
            seat.step()
            self._strategies[player] = self._table(seat, int(self.rng.integers(2**63)))
        return {"iterations": 1, "value": _value(seats[0], log)}

    def _seats(self, log: Transitions, start: Floats | None) -> list[PolicyIteration]:
        counts = log.counts.paying(log.rewards / _unit(log))
        sides = [counts] if self.opponent_space is None else [counts, _other_side(counts)]
        settings = (_known_states(log, self.discount), self.discount, self._unseen, start)
        return [PolicyIteration(side, *settings) for side in sides]

    def _table(self, seat: PolicyIteration, seed: int) -> Floats:
        """Return a strategy over all observations, which is uniform where the log never goes."""
        strategy = seat.strategy(seed)
        return seat.counts.spread(strategy, len(self._strategies[0]), 1 / strategy.shape[1])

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


def _check_log(log: Transitions) -> None:
    check_countable(log, "ModelBasedMinimax")
    if log.outcome_labels and not log.rewards.any():
        raise ValueError(
            "This log has outcomes but no rewards to maximise. Use "
            "ModelBasedSSB(log, preference=...)."
        )
    # Few real states are exactly Markov. It misleads most where an action's effect bypasses them.
    if (past := telling_past(log)) == LAST_ACTION:
        raise ValueError(f"{not_markov(past)} Or use FittedQ, which starts from whole returns.")


def _unit(log: Transitions) -> float:
    """Return what rewards are divided by, so that their squares fit in a float."""
    return float(np.abs(log.rewards).max()) or 1.0


def _value(seat: PolicyIteration, log: Transitions) -> float:
    return float(_unit(log) * seat.values[seat.counts.visits > 0].mean())


def _other_side(counts: Counts) -> Counts:
    """Return a game's counts with the players' places changed."""
    states, actions, replies = counts.shape
    choices = (counts.owners, counts.replies, counts.actions)
    flat = np.ravel_multi_index(choices, (states, replies, actions))
    return replace(counts.paying(-counts.step_rewards), choices=flat, masks=counts.masks[::-1])


def _known_states(log: Transitions, discount: float) -> Bools:
    """Flag the states [S] that were acted in, but for dead ends that may only seem endless."""
    counts = log.counts
    if discount < 1:
        return counts.visits > 0
    is_trap = counts.trapped(counts.tries > 0)
    enough = min(EPISODES_TO_BELIEVE * len(log) / max(log.terminated.sum(), 1), len(log) / 10)
    is_believed = counts.visits >= enough
    loops = counts.graph.end_components((is_trap & is_believed)[counts.owners]).inside
    if len(paying := counts.states[counts.owners[loops & (counts.rewards != 0)]]):
        state = Index(log.observation_space).element(int(paying[0]))
        raise ValueError(
            f"With a discount of 1 the value is unbounded: the log shows that from state {state!r} "
            "play goes on for ever, and rewards with it. Use a discount below 1."
        )
    return (counts.visits > 0) & (is_believed | ~is_trap)

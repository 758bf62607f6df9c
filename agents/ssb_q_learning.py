"""SSB Q-learning (Gilbert et al., 2016, Algorithm 3).

It is Q-learning whose only reward is (phi p)_f on reaching outcome f, where p is the frequency of
the outcomes so far. So it keeps best-responding to its own past, which is fictitious play. With
probability epsilon a whole episode explores uniformly, and such an episode leaves p alone.
Under `same_start` each start has a p of its own.
"""

from typing import NamedTuple

import numpy as np

from ssbrl import checks
from ssbrl.agents.tabular.agent import Move, preference_for
from ssbrl.agents.tabular.q_learner import QLearner
from ssbrl.agents.tabular.q_table import QTable, random_action, td_update
from ssbrl.agents.tabular.starts import row_of
from ssbrl.aliases import Floats, Ints
from ssbrl.compiled import direct, inline_kernel, kernel
from ssbrl.interaction.compiled_stream import Simulator, begin_if_due, observation_of, take_action
from ssbrl.interaction.pcg import uniform
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.preferences import Preference
from ssbrl.training.registry import built_in


class OwnOutcomes(NamedTuple):
    """The agent's own outcomes, which are its opponent: one row, or one for each start."""

    against: Floats  # [F, F]; row f is what each outcome scores against f
    scores: Floats  # [rows, F], phi times the counts of the greedy episodes
    counts: Ints  # [rows, 2, F], of the greedy and of the exploring episodes
    greedy_episodes: Ints  # [rows]


@inline_kernel
def ssb_update(
    table: QTable,
    past: OwnOutcomes,
    row: int,
    state: int,
    action: int,
    following: int,
    outcome: int,
    exploring: bool,
) -> None:
    table.pairs[np.uint64(state), np.uint64(action)].plays += not exploring
    if outcome == NO_OUTCOME:
        td_update(table, state, action, table.states[np.uint64(following)].value)
        return
    own, final = np.uint64(row), np.uint64(outcome)
    td_update(table, state, action, past.scores[own, final] / max(past.greedy_episodes[own], 1))
    past.counts[own, np.uint64(exploring), final] += 1
    if not exploring:
        past.greedy_episodes[own] += 1
        for other in range(len(past.against)):
            past.scores[own, other] += past.against[final, other]


@kernel
def ssb_steps(
    table: QTable,
    past: OwnOutcomes,
    origins: Ints,
    epsilon: float,
    episode: tuple[int, bool],
    simulator: Simulator,
    rng: Ints,
    steps: int,
) -> tuple[int, bool]:
    """Take and return the start of the episode in progress, and whether it explores."""
    start, exploring = episode
    for _ in range(steps):
        if begin_if_due(simulator, rng):
            start, exploring = observation_of(simulator), uniform(table.stream) < epsilon
        state = observation_of(simulator)
        action = random_action(table, state) if exploring else table.states[np.uint64(state)].best
        move = take_action(simulator, action, rng)
        row = row_of(origins, state, start)
        ssb_update(table, past, row, state, action, move.observation, move.outcome, exploring)
    return start, exploring


_uniform, _random_action, _ssb_update = direct(uniform), direct(random_action), direct(ssb_update)


@built_in(steps=10**7)
class SSBQLearning(QLearner):
    """Learns an unbeatable policy without a model.

    env: with finite observations and actions, and listed outcomes. It is not kept.
    preference: over the env's outcomes, in place of the env's own.
    epsilon: the share of episodes that explore.
    step_exponent: the n-th update of Q(s, a) has step size n ** -step_exponent.
    seed: for its own draws, unless `train` is given one.

    `policy` takes each action as often as the greedy episodes did. Where the observation is a
    Markov state, its outcomes are distributed as theirs were. The last greedy policy's are not.

    >>> env = gym.make("ssbrl/GardnerDice-v0")
    >>> history = ssbrl.train(agent := ssbrl.SSBQLearning(env), env, steps=10**6, seed=0)
    >>> ssbrl.exploitability(env, agent.policy) < 0.05
    True
    """

    def __init__(
        self,
        env: Source,
        *,
        preference: Preference | None = None,
        epsilon: float = 0.1,
        step_exponent: float = 0.55,
        seed: int | None = None,
    ) -> None:
        if checks.number("epsilon", epsilon, low=0, high=1) == 1:
            raise ValueError("epsilon must be below 1: only the greedy episodes make the policy.")
        super().__init__(env, 1.0, epsilon, step_exponent, seed)
        if isinstance(chosen := preference_for(self.signature, preference), Judge):
            raise ValueError(
                "SSBQLearning cannot learn from a Judge, since it never revises what past episodes "
                "scored. Use ModelBasedSSB, or fix the estimate: preference=judge.preference."
            )
        if not isinstance(chosen, Preference):
            raise ValueError(
                "SSBQLearning needs a finite list of outcomes, but this env compares them with a "
                "function. Use ModelBasedSSB, or Preference.from_comparator(compare, labels)."
            )
        self._pursue(env, chosen)
        rows, outcomes = self._starts.rows, len(chosen)
        counts = (np.zeros((rows, 2, outcomes), np.int64), np.zeros(rows, np.int64))
        self._own = OwnOutcomes(chosen.matrix.T.copy(), np.zeros((rows, outcomes)), *counts)
        self._exploring: dict[int, bool] = {}

    @property
    def frequencies(self) -> Floats:
        """The paper's p_n: the outcomes of the greedy episodes. Uniform until there is one."""
        return normalised(self._own.counts[:, 0].sum(axis=0), 1.0)

    @property
    def real_frequencies(self) -> Floats:
        """The outcomes of all episodes, the exploring ones included."""
        return normalised(self._own.counts.sum(axis=(0, 1)), 1.0)

    def _choose(self, state: int, lane: int) -> int:
        if lane not in self._exploring:
            self._exploring[lane] = _uniform(self._table.stream) < self._epsilon
        if self._exploring[lane]:
            return _random_action(self._table, state)
        return self._table.states.item(state)[0]

    def _learn(self, lane: int, state: int, action: int, move: Move) -> None:
        _, following, terminated, outcome = move
        exploring = self._exploring.get(lane, False)
        row = self._starts.row(lane, state, terminated) if self._starts.rows > 1 else 0
        _ssb_update(self._table, self._own, row, state, action, following, outcome, exploring)
        if terminated:
            self._exploring.pop(lane, None)

    def _play(self, simulator: Simulator, rng: Ints, steps: int) -> None:
        episode = self._starts.of_lane.get(0, 0), bool(self._exploring.get(0))
        tables = self._table, self._own, self._starts.origins
        start, exploring = ssb_steps(*tables, self._epsilon, episode, simulator, rng, steps)
        self.abandon_episodes()
        if simulator.play["elapsed"][0]:
            self._starts.of_lane[0], self._exploring[0] = start, exploring

    def abandon_episodes(self) -> None:
        self._exploring.clear()
        super().abandon_episodes()

    def make_policy(self, player: int) -> TabularPolicy:
        return self._policy_from(self._table.pairs["plays"])

    def get_settings(self) -> Tree:
        return super().get_settings() | {"preference": self.preference}

    def get_state(self) -> Tree:
        own = {"scores": self._own.scores, "counts": self._own.counts}
        return super().get_state() | own | {"exploring": list(self._exploring.items())}

    def set_state(self, state: Tree) -> None:
        self._own.scores[:], self._own.counts[:] = state["scores"], state["counts"]
        self._own.greedy_episodes[:] = self._own.counts[:, 0].sum(axis=1)
        self._exploring = dict(state["exploring"])
        super().set_state(state)

"""Q-learning (Watkins and Dayan, 1992): the baseline, which maximises the expected reward."""

import numpy as np

from ssbrl.agents.tabular.agent import Move
from ssbrl.agents.tabular.q_learner import QLearner
from ssbrl.agents.tabular.q_table import QTable, random_action, td_update
from ssbrl.aliases import Ints
from ssbrl.compiled import direct, inline_kernel, kernel
from ssbrl.interaction.compiled_stream import Simulator, begin_if_due, observation_of, take_action
from ssbrl.interaction.pcg import uniform
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.policies import TabularPolicy
from ssbrl.training.registry import built_in

DEFAULT_DISCOUNT = 0.99


@inline_kernel
def epsilon_greedy(table: QTable, epsilon: float, state: int) -> int:
    summary = table.states[np.uint64(state)]
    if uniform(table.stream) < epsilon:
        return random_action(table, state)
    if summary.value > summary.runner_up:
        return summary.best
    # Always taking the lowest of tied actions would never find a distant first reward.
    while True:
        action = random_action(table, state)
        if not table.pairs[state, action].q < summary.value:
            return action


@inline_kernel
def q_update(
    table: QTable,
    discount: float,
    state: int,
    action: int,
    reward: float,
    following: int,
    terminated: bool,
) -> None:
    future = 0.0 if terminated else table.states[np.uint64(following)].value
    td_update(table, state, action, reward + discount * future)


@kernel
def q_learning_steps(
    table: QTable, epsilon: float, discount: float, simulator: Simulator, rng: Ints, steps: int
) -> None:
    for _ in range(steps):
        begin_if_due(simulator, rng)
        state = observation_of(simulator)
        action = epsilon_greedy(table, epsilon, state)
        move = take_action(simulator, action, rng)
        q_update(table, discount, state, action, move.reward, move.observation, move.terminated)


_epsilon_greedy, _q_update = direct(epsilon_greedy), direct(q_update)


@built_in(steps=10**6)
class QLearning(QLearner):
    """Learns the greedy policy for the env's reward.

    env: with finite observations and actions. It is not kept.
    discount: by default the env's own, 1 for an env with outcomes, and otherwise 0.99.
    epsilon: the share of steps that explore.
    step_exponent: the n-th update of Q(s, a) has step size n ** -step_exponent.
    seed: for its own draws, unless `train` is given one.

    >>> env = gym.make("CliffWalking-v1")
    >>> history = ssbrl.train(agent := ssbrl.QLearning(env), env, steps=100_000, seed=0)
    >>> ssbrl.evaluate(env, agent.policy, episodes=2).reward.mean
    -13.0
    """

    def __init__(
        self,
        env: Source,
        *,
        discount: float | None = None,
        epsilon: float = 0.1,
        step_exponent: float = 0.55,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, discount, epsilon, step_exponent, seed)
        self.preference = None
        self.discount = DEFAULT_DISCOUNT if self.discount is None else self.discount

    def _choose(self, state: int, lane: int) -> int:
        return _epsilon_greedy(self._table, self._epsilon, state)

    def _learn(self, lane: int, state: int, action: int, move: Move) -> None:
        _q_update(self._table, self.discount, state, action, *move[:3])

    def _play(self, simulator: Simulator, rng: Ints, steps: int) -> None:
        q_learning_steps(self._table, self._epsilon, self.discount, simulator, rng, steps)

    def make_policy(self, player: int) -> TabularPolicy:
        # An action that was never tried has Q = 0, which would win wherever rewards are costs.
        tried = self._mask & (self._table.pairs["visits"] > 0)
        best = np.where(tried, self._table.pairs["q"], -np.inf).argmax(axis=1)
        return self._policy_from(tried & (best[:, None] == np.arange(tried.shape[1])))

    def get_settings(self) -> Tree:
        return super().get_settings() | {"discount": self.discount}

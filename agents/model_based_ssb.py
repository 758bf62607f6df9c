"""An unbeatable policy from few samples: count transitions, and solve the model that they give.

A policy's loss is what the best response to it gains. So the agent plays an optimistic best
response to its current equilibrium, which leads it to whatever might still beat that equilibrium.
"""

import numpy as np

from ssbrl.agents.model_based.cautious_model import equilibrium, with_unknown
from ssbrl.agents.model_based.explorer import (
    Explorer,
    aim,
    explorer_state,
    new_explorer,
    pick,
    record,
    restored_explorer,
    room,
    with_room,
)
from ssbrl.agents.tabular.agent import Move, TabularAgent, preference_for
from ssbrl.aliases import Ints
from ssbrl.compiled import direct, kernel
from ssbrl.interaction.compiled_stream import World, begin_if_due, observation_of, take_action
from ssbrl.interaction.pcg import borrowed, uniform
from ssbrl.interaction.signature import Source
from ssbrl.io.archive import Tree
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import TabularPolicy
from ssbrl.preferences import Preference
from ssbrl.training.registry import built_in

# The equilibrium is renewed after this many steps, and then whenever they have grown by this much.
FIRST_PLAN, PLAN_GROWTH = 50, 1.3


@kernel
def play(explorer: Explorer, own_rng: Ints, world: World, rng: Ints, steps: int) -> None:
    for _ in range(steps):
        is_start = begin_if_due(world, rng)
        state = np.int64(observation_of(world))
        action = pick(explorer, state, uniform(own_rng))
        move = take_action(world, action, rng)
        is_live = move.outcome == NO_OUTCOME
        successor = move.observation if is_live else len(explorer.mask) + move.outcome
        record(explorer, state, action, successor, is_start)


_pick, _record = direct(pick), direct(record)


@built_in(steps=10**5)
class ModelBasedSSB(TabularAgent):
    """Learns an unbeatable policy from far fewer samples than SSBQLearning, with nothing to tune.

    env: with finite observations and actions, and listed outcomes. It is not kept.
    preference: over the env's outcomes, in place of the env's own.
    seed: for its own draws, unless `train` is given one.

    `policy` is the exact equilibrium of the model estimated so far, solved when it is read. It
    never takes an untried action where another has been tried. `act` explores instead.

    >>> env = gym.make("ssbrl/Millionaire-v0")
    >>> history = ssbrl.train(agent := ssbrl.ModelBasedSSB(env), env, steps=100_000, seed=0)
    >>> ssbrl.exploitability(env, agent.policy) < 0.05
    True
    """

    def __init__(
        self, env: Source, *, preference: Preference | None = None, seed: int | None = None
    ) -> None:
        super().__init__(env, 1.0, seed)
        self.preference: Preference = preference_for(self.signature, preference)
        self._with_unknown = with_unknown(self.preference)
        self._explorer = new_explorer(self._mask, len(self.preference))
        self._steps = self._next_plan = 0
        self._lanes_under_way: set[int] = set()

    @property
    def visits(self) -> Ints:
        """[observations, actions]: how often each has been tried."""
        return self._explorer.pairs["visits"].copy()

    def _choose(self, state: int, lane: int) -> int:
        self._plan_if_due()
        return _pick(self._explorer, state, self.rng.random())

    def _learn(self, lane: int, state: int, action: int, move: Move) -> None:
        self._plan_if_due()
        self._explorer = with_room(self._explorer)
        _, following, terminated, outcome = move
        successor = len(self._mask) + outcome if terminated else following
        _record(self._explorer, state, action, successor, lane not in self._lanes_under_way)
        self._steps += 1
        if terminated:
            self._lanes_under_way.discard(lane)
        else:
            self._lanes_under_way.add(lane)

    def _play(self, world: World, rng: Ints, steps: int) -> None:
        end = self._steps + steps
        with borrowed(self.rng) as own_rng:
            while self._steps < end:
                self._plan_if_due()
                self._explorer = with_room(self._explorer)
                stretch = min(min(end, self._next_plan) - self._steps, room(self._explorer))
                play(self._explorer, own_rng, world, rng, stretch)
                self._steps += stretch
        self._lanes_under_way = {0} if world.play["elapsed"][0] else set()

    def _plan_if_due(self) -> None:
        if self._steps < self._next_plan:
            return
        payoffs = equilibrium(self._explorer, self._with_unknown).payoffs
        # Impatience fades, so that neither loops nor haste take a lasting share of the steps.
        aim(self._explorer, payoffs, max(self._steps, FIRST_PLAN) ** -0.75)
        self._next_plan = max(FIRST_PLAN, int(PLAN_GROWTH * self._steps))

    def abandon_episodes(self) -> None:
        self._lanes_under_way.clear()

    def make_policy(self, player: int) -> TabularPolicy:
        return self._policy_from(equilibrium(self._explorer, self._with_unknown).weights)

    def get_settings(self) -> Tree:
        return {"env": self.signature, "preference": self.preference, "seed": self.seed}

    def get_state(self) -> Tree:
        clock = {"steps": self._steps, "next_plan": self._next_plan}
        lanes = {"lanes": sorted(self._lanes_under_way)}
        return super().get_state() | explorer_state(self._explorer) | clock | lanes

    def set_state(self, state: Tree) -> None:
        self._explorer = restored_explorer(state, self._mask, len(self.preference))
        self._steps, self._next_plan = state["steps"], state["next_plan"]
        self._lanes_under_way = set(state["lanes"])
        super().set_state(state)

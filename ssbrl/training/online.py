"""Learners that play, and their runs, which pause anywhere without effect."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeAlias

import gymnasium as gym
import numpy as np

from ssbrl.aliases import Element, Env, Info, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.interaction.compiled_stream import PLAY
from ssbrl.interaction.masks import Masks
from ssbrl.interaction.seats import as_gymnasium, joint_action
from ssbrl.interaction.signature import Source, signature_of
from ssbrl.interaction.stream import Step, Stream, check_length
from ssbrl.interaction.vector_stream import VectorStream
from ssbrl.io.archive import Tree, digest
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.models.problems import Tables, finished, tables_of
from ssbrl.preferences import Preference
from ssbrl.spaces import Index, is_finite
from ssbrl.training.agent import Agent
from ssbrl.training.run import Plan, Row, Run

# A run this long in which no episode ended has taught an episodic learner nothing.
SUSPICIOUS_STEPS = 1_000

ExactModel: TypeAlias = OutcomeMDP | MarkovGame


class OnlineAgent(Agent):
    """A learner that plays. Write `act`, `observe` and the property `policy`.

    source: an env, a vector env or a PettingZoo game. It is not kept.
    discount: by default the env's own, or 1 if it has outcomes, and otherwise None.
    seed: seeds `rng`, the generator to draw from.

    In a game the agent plays both seats: actions and masks are pairs, and rewards are the first
    player's. A lane is one of several episodes in progress at once, as in a vector env.

    >>> class Counter(ssbrl.OnlineAgent):
    ...     steps = 0
    ...     def act(self, observation, *, action_masks=None, lane=0):
    ...         return self.rng.integers(self.action_space.n)
    ...     def observe(self, *step, lane=0):
    ...         self.steps += 1
    >>> env = gym.make("CartPole-v1")
    >>> history = ssbrl.train(agent := Counter(env), env, steps=100)
    >>> agent.steps
    100
    """

    def act(self, observation: Element, *, action_masks: Masks = None, lane: int = 0) -> Element:
        """Return the action to take while learning, exploration included.

        observation: as the env gave it.
        action_masks: [actions], 1 where an action is available, or None if the env has no masks.
        lane: which of the episodes in progress this is.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `act`.")

    def observe(
        self,
        observation: Element,
        action: Element,
        reward: float,
        next_observation: Element,
        terminated: bool,
        truncated: bool,
        info: Info,
        *,
        lane: int = 0,
    ) -> None:
        """Learn from a step.

        observation, action: what `act` was shown, and what it returned.
        reward, next_observation, terminated, truncated: what `env.step` returned.
        info: the step's, with the next "action_mask" and, at the end, any "outcome".
        lane: which of the episodes in progress this is.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `observe`.")

    def abandon_episodes(self) -> None:
        """Forget the episodes in progress. `train` calls this where it cannot continue them."""

    def start_run(self, source: Source, plan: Plan) -> Run:
        env = as_gymnasium(source)
        self.signature.check_spaces(signature_of(env))
        if plan.resumed is None:
            self.abandon_episodes()
        return self.run_on(env, plan)

    def run_on(self, env: Env | VectorEnv, plan: Plan) -> Run:
        """Return the run that suits an env. A learner with a compiled path adds it here."""
        if plan.compiled:
            raise ValueError(
                f"{type(self).__name__} has no compiled path. Leave out compiled=True."
            )
        model = None
        with suppress(NoModelError):
            model = measured_on(self, tables_of(env))
        return stepped_run(self, env, plan, model)


class OnlineRun(Run):
    """Counts episodes, and measures the policy on the env's model, if it has one."""

    agent: OnlineAgent

    def __init__(
        self, agent: OnlineAgent, env: Env | VectorEnv, plan: Plan, model: ExactModel | None
    ) -> None:
        super().__init__(agent, plan.required_steps(), model)
        if self.model is not None and agent.preference is not None:
            agent.signature.check_preference(signature_of(env))
        self.on_finish: Callable[[], object] = lambda: None  # may refuse what has been learnt
        self.on_close: Callable[[], object] = lambda: None
        self.play, self.reported = np.zeros(1, PLAY), (0, 0.0)
        plan.check_resumed("path", type(self).__name__, "compiled")
        if plan.resumed is not None:
            self.play[0], self.reported = plan.resumed["play"], plan.resumed["reported"]

    def measure(self) -> Row:
        totals = (int(self.play["episodes"][0]), float(self.play["summed_returns"][0]))
        episodes, earned = (now - before for now, before in zip(totals, self.reported, strict=True))
        self.reported = totals
        row = {"episodes": totals[0], "mean_return": earned / episodes if episodes else np.nan}
        return row | super().measure()

    def state(self) -> Tree:
        return {"path": type(self).__name__, "play": self.play.item(), "reported": self.reported}

    def finish(self) -> None:
        self.on_finish()

    def close(self) -> None:
        self.on_close()


class SteppedRun(OnlineRun):
    stream: Stream
    steps: Iterator[Step]

    def advance(self, until: int) -> None:
        observe, lanes = self.agent.observe, self.stream.lanes
        *_, episodes, _, earned = self.play.item()
        for step in islice(self.steps, until - self.done):
            seen, action, reward, following, terminated, truncated, info, _, _, lane = step
            observe(seen, action, reward, following, terminated, truncated, info, lane=lane)
            self.done += 1
            if terminated or truncated:
                episodes, earned = episodes + 1, earned + lanes[lane].earned
        self.play["episodes"], self.play["summed_returns"] = episodes, earned

    def finish(self) -> None:
        if self.stream.must_end and self.model is None and self.play["episodes"][0] == 0:
            check_length(max(lane.length for lane in self.stream.lanes), most=SUSPICIOUS_STEPS)
        super().finish()


class VectorRun(SteppedRun):
    def __init__(
        self, agent: OnlineAgent, env: VectorEnv, plan: Plan, model: ExactModel | None
    ) -> None:
        super().__init__(agent, env, plan, model)
        seed = plan.seed
        if plan.resumed is not None:
            # The copies cannot be restored, so they start episodes that were not played before.
            agent.abandon_episodes()
            seed = int(agent.rng.integers(2**31))
        self.stream = VectorStream(env, preference=agent.preference, must_end=agent.discount == 1)
        self.steps = self.stream.steps(agent.act, seed)


class EnvRun(SteppedRun):
    """To resume in mid-episode, it replays the episode's actions from its start."""

    def __init__(self, agent: OnlineAgent, env: Env, plan: Plan, model: ExactModel | None) -> None:
        super().__init__(agent, env, plan, model)
        self.env, self.seed = env, plan.seed
        self.stream = Stream([env], preference=agent.preference, must_end=agent.discount == 1)
        self.lane, self.origin = self.stream.lanes[0], self._next_origin()
        self.actions: list[Element] = []
        if plan.resumed is not None:
            self._replay(plan.resumed)
        self.steps = self.stream.steps(agent.act, self.seed)
        if plan.resumable:
            self.steps = self._noted(self.steps)

    def state(self) -> Tree:
        env, actions = self.env, self.actions
        if self.stream.is_game:
            actions = [joint_action(env.action_space, pair) for pair in actions]
        if is_finite(env.action_space):
            actions = list(map(Index(env.action_space), actions))
        stacked = isinstance(env.action_space, gym.spaces.Box) or is_finite(env.action_space)
        episode = {"actions": np.array(actions) if stacked else actions, "origin": self.origin}
        return super().state() | episode | {"observation": self._position()}

    def _noted(self, steps: Iterator[Step]) -> Iterator[Step]:
        for step in steps:
            self.seed = None
            self.actions.append(step.action)
            if not self.lane.is_open:
                self.origin, self.actions = self._next_origin(), []
            yield step

    def _next_origin(self) -> Tree:
        return {"seed": self.seed, "rng": self.env.np_random.bit_generator.state}

    def _position(self) -> int | str | None:
        space, observation = self.env.observation_space, self.lane.observation
        if not self.lane.is_open:
            return None
        return Index(space)(observation) if is_finite(space) else digest(observation)

    def _replay(self, saved: Tree) -> None:
        self.origin, self.actions = saved["origin"], list(saved["actions"])
        self.seed = self.origin["seed"]
        self.env.np_random.bit_generator.state = self.origin["rng"]
        if not self.actions:
            return
        if is_finite(space := self.env.action_space):
            self.actions = list(map(Index(space).element, saved["actions"].tolist()))
        self.stream.reset(0, seed=self.seed)
        self.seed = None
        for action in self.actions:
            if self.lane.is_open:
                self.stream.step(0, action)
        if self._position() != saved["observation"]:  # The env has randomness of another kind.
            self.agent.abandon_episodes()
            self.lane.is_open, self.origin, self.actions = False, self._next_origin(), []


def stepped_run(
    agent: OnlineAgent, env: Env | VectorEnv, plan: Plan, model: ExactModel | None
) -> OnlineRun:
    if isinstance(env, gym.vector.VectorEnv):
        return VectorRun(agent, env, plan, model)
    return EnvRun(agent, env, plan, model)


def measured_on(agent: Agent, tables: Tables) -> ExactModel:
    """Return the problem on which the history measures a learner, or raise NoModelError."""
    if isinstance(tables.model, OutcomeMDP):
        finished(tables, None)
        if isinstance(own := agent.preference, Preference):
            return tables.model.preferring(own)
        return tables.model
    if agent.preference is not None:
        raise NoModelError("Its model has no outcomes.")
    if agent.discount == 1 and tables.model.endless_states().any():
        raise NoModelError("With a discount of 1, a policy can run for ever in its model.")
    return finished(tables, agent.discount)

"""The three ways to drive a tabular learner: compiled, over `env.step`, or over a vector env.

An episode begins only when its first step is due, so all of them pause anywhere without effect.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode

from ssbrl.interaction.compiled_stream import PLAY, World
from ssbrl.interaction.masks import joint_mask
from ssbrl.interaction.pcg import borrowed
from ssbrl.interaction.signature import attribute, mask_reader
from ssbrl.interaction.stream import MAX_EPISODE_STEPS, check_length
from ssbrl.io.archive import Tree
from ssbrl.models.problems import Tables
from ssbrl.models.sampler import sampler_of
from ssbrl.training import Plan, Run

# A run this long in which no episode ended has taught an episodic learner nothing.
SUSPICIOUS_STEPS = 1_000


class OnlineRun(Run):
    agent: Any

    def __init__(self, agent: Any, budget: int, model: Any, env: Any, plan: Plan) -> None:
        super().__init__(agent, budget, model)
        self.env, self.plan = env, plan
        self.play = np.zeros(1, PLAY)
        self.reported = (0, 0.0)
        self.needs_endings = agent.discount == 1
        self.longest = 0
        if plan.resumed is not None:
            if plan.resumed["path"] != type(self).__name__:
                raise ValueError(
                    "The checkpoint is from a run with other settings (compiled). It was left as "
                    "it is. Pass what that run was given, or choose another checkpoint path."
                )
            self.play[0], self.reported = plan.resumed["play"], plan.resumed["reported"]

    def measure(self) -> dict[str, Any]:
        totals = (int(self.play["episodes"][0]), float(self.play["summed_returns"][0]))
        episodes, earned = (now - before for now, before in zip(totals, self.reported, strict=True))
        self.reported = totals
        row = {"episodes": totals[0], "mean_return": earned / episodes if episodes else np.nan}
        return row | super().measure()

    def state(self) -> Tree:
        return {"path": type(self).__name__, "play": self.play.item(), "reported": self.reported}

    def finish(self) -> None:
        if self.needs_endings and self.model is None and self.play["episodes"][0] == 0:
            check_length(self.longest, most=SUSPICIOUS_STEPS)

    def _count_episode(self, earned: float) -> None:
        self.play["episodes"] += 1
        self.play["summed_returns"] += earned


class CompiledRun(OnlineRun):
    """Samples the env's model with the env's own generator, drawing just what `step` would."""

    compiled = True

    def __init__(
        self, agent: Any, budget: int, model: Any, env: Any, plan: Plan, tables: Tables
    ) -> None:
        super().__init__(agent, budget, model, env, plan)
        self.world = World(sampler_of(tables.model), tables.limit or 0, self.play)
        if plan.seed is not None:
            env.np_random = seeding.np_random(plan.seed)[0]
        if plan.resumed is not None:
            env.np_random.bit_generator.state = plan.resumed["rng"]

    def advance(self, until: int) -> None:
        with borrowed(self.env.np_random) as stream:
            self.agent._play(self.world, stream, until - self.done)
        self.done = until

    def state(self) -> Tree:
        return super().state() | {"rng": self.env.np_random.bit_generator.state}


class EnvRun(OnlineRun):
    """Steps any env. To resume in mid-episode, it replays the episode's actions from its start."""

    def __init__(self, agent: Any, budget: int, model: Any, env: Any, plan: Plan) -> None:
        super().__init__(agent, budget, model, env, plan)
        self.read_mask = mask_reader(env)
        self.seed = plan.seed
        self.state_now, self.elapsed, self.earned = 0, 0, 0.0
        self.origin: Tree = {}
        self.actions: list[int] = []
        if plan.resumed is not None:
            self._replay(plan.resumed)

    def advance(self, until: int) -> None:
        agent, step, read_mask = self.agent, self.env.step, self.read_mask
        number_of, action_of = agent._observations, agent._actions.element
        while self.done < until:
            if self.elapsed == 0:
                self._reset()
            state = self.state_now
            action = agent._choose(state, 0)
            observation, reward, terminated, truncated, info = step(action_of(action))
            self.state_now = following = number_of(observation)
            mask = read_mask(info)
            agent._experience(
                0, state, action, reward, following, terminated, truncated, info, mask
            )
            self.done += 1
            self.elapsed += 1
            self.earned += float(reward)
            if self.plan.resumable:
                self.actions.append(action)
            if terminated or truncated:
                self._count_episode(self.earned)
                self.elapsed, self.earned = 0, 0.0
            elif self.elapsed >= MAX_EPISODE_STEPS and self.needs_endings:
                check_length(self.elapsed)
        self.longest = self.elapsed

    def state(self) -> Tree:
        origin = self.origin if self.elapsed else self._next_origin()
        actions = np.array(self.actions if self.elapsed else [], dtype=np.int64)
        episode = {"origin": origin, "actions": actions, "observation": self.state_now}
        return super().state() | episode | {"earned": self.earned}

    def _next_origin(self) -> Tree:
        return {"seed": self.seed, "rng": self.env.np_random.bit_generator.state}

    def _reset(self) -> None:
        if self.plan.resumable:
            self.origin, self.actions = self._next_origin(), []
        observation, info = self.env.reset(seed=self.seed)
        self.seed, self.state_now = None, self.agent._observations(observation)
        self.agent._note_mask(self.state_now, self.read_mask(info))

    def _replay(self, saved: Tree) -> None:
        self.seed = saved["origin"]["seed"]
        self.env.np_random.bit_generator.state = saved["origin"]["rng"]
        if len(saved["actions"]) == 0:
            return
        self.origin, self.actions = saved["origin"], saved["actions"].tolist()
        self.env.reset(seed=self.seed)
        self.seed = None
        for action in self.actions:
            observation, _, terminated, truncated, _ = self.env.step(
                self.agent._actions.element(action)
            )
            if terminated or truncated:
                break
        if terminated or truncated or self.agent._observations(observation) != saved["observation"]:
            self.agent._abandon_episodes()  # The env has randomness that we cannot restore.
        else:
            self.state_now, self.elapsed = saved["observation"], len(self.actions)
            self.earned = saved["earned"]


class VectorRun(OnlineRun):
    """Steps a vector env, and counts only the steps that are transitions."""

    def __init__(self, agent: Any, budget: int, model: Any, env: Any, plan: Plan) -> None:
        super().__init__(agent, budget, model, env, plan)
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.has_mask_method = callable(attribute(env, "action_masks"))
        self.seed = plan.seed
        if plan.resumed is not None:
            # The copies cannot be restored, so they start episodes that were not played before.
            agent._abandon_episodes()
            self.seed = int(agent.rng.integers(2**31))
        self.transitions = self._transitions()

    def advance(self, until: int) -> None:
        while self.done < until:
            next(self.transitions)
            self.done += 1

    def _transitions(self) -> Iterator[None]:
        """Pause after each transition that has been learnt from."""
        agent, env, lanes = self.agent, self.env, range(self.env.num_envs)
        observations, infos = env.reset(seed=self.seed)
        resetting = np.zeros(len(lanes), dtype=bool)
        earned, elapsed = [0.0 for _ in lanes], [0 for _ in lanes]
        states, masks = self._read(observations, infos)
        while True:
            actions = [0 for _ in lanes]
            for lane in np.flatnonzero(~resetting).tolist():
                agent._note_mask(states[lane], masks[lane])
                actions[lane] = agent._choose(states[lane], lane)
            observations, rewards, terminated, truncated, infos = env.step(
                agent._actions.elements(np.array(actions))
            )
            ended = terminated | truncated
            following, masks = self._read(observations, infos)
            for lane in np.flatnonzero(~resetting).tolist():
                reached, mask, info = following[lane], masks[lane], {}
                if ended[lane]:
                    is_final = self.mode is AutoresetMode.SAME_STEP
                    info = _lane_of(infos["final_info"] if is_final else infos, lane)
                    if is_final:
                        reached = agent._observations(infos["final_obs"][lane])
                        mask = joint_mask(agent._actions.space, info.get("action_mask"))
                ending = (terminated[lane], truncated[lane], info, mask)
                agent._experience(
                    lane, states[lane], actions[lane], rewards[lane], reached, *ending
                )
                earned[lane] += float(rewards[lane])
                elapsed[lane] += 1
                self.longest = max(self.longest, elapsed[lane])
                if ended[lane]:
                    self._count_episode(earned[lane])
                    earned[lane], elapsed[lane] = 0.0, 0
                elif self.needs_endings:
                    check_length(elapsed[lane])
                yield
            states = following
            if self.mode is AutoresetMode.NEXT_STEP:
                resetting = ended
            elif self.mode is AutoresetMode.DISABLED and ended.any():
                states, fresh = self._read(*env.reset(options={"reset_mask": ended.copy()}))
                masks = [fresh[lane] if ended[lane] else masks[lane] for lane in lanes]

    def _read(self, observations: Any, infos: dict[str, Any]) -> tuple[list[int], Any]:
        states = self.agent._observations.numbers(observations).tolist()
        masks = [None] * len(states)
        if "action_mask" in infos:
            pairs = zip(infos["action_mask"], infos["_action_mask"], strict=True)
            masks = [mask if given else None for mask, given in pairs]
        elif self.has_mask_method:
            masks = self.env.unwrapped.call("action_masks")
        return states, [joint_mask(self.agent._actions.space, mask) for mask in masks]


def _lane_of(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    keys = [key for key in ("outcome", "action_mask") if key in infos and infos[f"_{key}"][lane]]
    return {key: infos[key][lane] for key in keys}

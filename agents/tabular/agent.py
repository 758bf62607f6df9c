"""What every learner that plays in a finite env shares."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from ssbrl.agents.tabular.runs import CompiledRun, EnvRun, VectorRun
from ssbrl.aliases import Floats, Ints
from ssbrl.errors import NoModelError
from ssbrl.interaction.compiled_stream import World
from ssbrl.interaction.masks import joint_mask
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import Signature, signature_of
from ssbrl.interaction.stream import outcome_of
from ssbrl.io.archive import Tree
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.models.outcome_mdp import required_preference
from ssbrl.models.problems import Tables, finished, tables_of
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.preferences import Preference
from ssbrl.spaces import Index, table_shape
from ssbrl.training import Agent, Plan, Run


class TabularAgent(Agent):
    """Numbers observations and actions, tracks masks, and picks the way to drive a source.

    A learner supplies `_choose` and `_learn` for the Python path, and `_play` for the compiled
    one. A lane is one of several episodes in progress at once, as in a vector env.
    """

    _preference: Preference | None = None  # set by the learners that need outcomes
    _discount = 1.0

    def __init__(self, env: Any, seed: int | None) -> None:
        signature = signature_of(env)
        if signature.opponent_space is not None:
            raise ValueError(
                f"{type(self).__name__} plays alone, but this is a two-player game. Use LSPI or "
                "ModelBasedMinimax, or fix the other player with AgainstOpponent."
            )
        self._observations = Index(signature.observation_space)
        self._actions = Index(signature.action_space, role="action")
        self._mask = np.ones(table_shape(self._observations, self._actions), dtype=bool)
        self._seen_masks: dict[int, bytes] = {}
        super().__init__(signature, seed)

    def act(self, observation: Any, *, action_masks: Any = None, lane: int = 0) -> Any:
        """Return the action to take while learning, exploration included."""
        state = self._observations(observation)
        self._note_mask(state, joint_mask(self._actions.space, action_masks))
        return self._actions.element(self._choose(state, lane))

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        info: dict[str, Any],
        *,
        lane: int = 0,
    ) -> None:
        """Learn from a step. `info` gives the next "action_mask" and, at the end, "outcome"."""
        state, following = self._observations(observation), self._observations(next_observation)
        ending = (
            terminated,
            truncated,
            info,
            joint_mask(self._actions.space, info.get("action_mask")),
        )
        self._experience(lane, state, self._actions(action), reward, following, *ending)
        self.forget_policies()

    def _choose(self, state: int, lane: int) -> int:
        raise NotImplementedError

    def _learn(
        self,
        lane: int,
        state: int,
        action: int,
        reward: float,
        following: int,
        terminated: bool,
        outcome: int,
    ) -> None:
        """Learn from a step. `outcome` is NO_OUTCOME unless the learner has a preference."""
        raise NotImplementedError

    def _play(self, world: World, rng: Ints, steps: int) -> None:
        """Choose and learn for `steps` steps of a world, in lane 0. `rng` is the world's."""
        raise NotImplementedError

    def _abandon_episodes(self) -> None:
        """Forget the episodes in progress."""

    def _masks_changed(self, start: int, stop: int) -> None:
        """React to new rows start:stop of `_mask`."""

    def _experience(
        self,
        lane: int,
        state: int,
        action: int,
        reward: Any,
        following: int,
        terminated: Any,
        truncated: Any,
        info: dict[str, Any],
        next_mask: Any,
    ) -> None:
        reward, outcome = float(reward), NO_OUTCOME
        if self._preference is not None and (terminated or truncated):
            terminated, outcome = True, int(outcome_of(info, self._preference))
        elif self._preference is None and not math.isfinite(reward):
            raise ValueError(f"Rewards must be finite, with no NaN, but the env paid {reward}.")
        if not terminated:
            self._note_mask(following, next_mask)
        self._learn(lane, state, action, reward, following, bool(terminated), outcome)

    def _note_mask(self, state: int, mask: Any) -> None:
        if mask is None:
            return
        flags = np.asarray(mask)
        if self._seen_masks.get(state) == (key := flags.tobytes()):
            return
        if flags.shape != self._mask.shape[1:] or not flags.any():
            raise ValueError(
                f"An action mask must have a flag for each of {self._actions.size} actions and "
                f"allow one, but observation {self._observations.element(state)} has {mask}."
            )
        self._mask[state], self._seen_masks[state] = flags, key
        self._masks_changed(state, state + 1)

    def _set_masks(self, mask: Any) -> None:
        self._mask[:] = mask
        self._seen_masks.clear()
        self._masks_changed(0, len(self._mask))
        self.forget_policies()

    def start_run(self, source: Any, plan: Plan) -> Run:
        env, steps = as_gymnasium(source), plan.required_steps()
        signature = signature_of(env)
        self.signature.check_spaces(signature)
        try:
            tables = tables_of(env)
            model = self._measured_on(tables, signature)
            obstacle = _obstacle(env, tables)
        except NoModelError as error:
            tables, model, obstacle = None, None, str(error)
        if plan.compiled and obstacle:
            raise NoModelError(f"compiled=True cannot apply. {obstacle}")

        if plan.resumed is None:
            self._abandon_episodes()
            if tables is not None:
                self._set_masks(tables.model.by_observation(tables.model.mask, True))
        if isinstance(env, gym.vector.VectorEnv):
            return VectorRun(self, steps, model, env, plan)
        if tables is None or obstacle or plan.compiled is False:
            return EnvRun(self, steps, model, env, plan)
        return CompiledRun(self, steps, model, env, plan, tables)

    def _measured_on(self, tables: Tables, signature: Signature) -> OutcomeMDP | MarkovGame | None:
        """Return the problem on which the history measures this learner."""
        if self._preference is not None:
            if not isinstance(tables.model, OutcomeMDP):
                raise NoModelError("Its model has no outcomes.")
            if signature.preference != self.signature.preference:
                raise ValueError("This env has another preference than the agent was built for.")
            finished(tables, None)
            return tables.model.preferring(self._preference)
        if isinstance(tables.model, OutcomeMDP):
            return finished(tables, None)
        if self.discount == 1 and tables.model.endless_states().any():
            raise NoModelError("With a discount of 1, a policy can run for ever in its model.")
        return finished(tables, self.discount)

    def _policy_from(self, weights: Floats) -> TabularPolicy:
        """Return the policy that plays available actions in proportion to weights [S, A]."""
        return TabularPolicy(
            normalised(weights * self._mask, self._mask),
            observation_space=self._observations.space,
            action_space=self._actions.space,
        )

    def get_state(self) -> Tree:
        return super().get_state() | {"mask": self._mask}

    def set_state(self, state: Tree) -> None:
        """Subclasses restore their own tables first, since this announces the masks."""
        super().set_state(state)
        self._set_masks(state["mask"])


def preference_for(signature: Signature, preference: Preference | None) -> Preference:
    """Return the finite preference that a tabular learner is to pursue."""
    own = signature.preference
    if preference is None and own is None:
        raise ValueError(
            "This env has no outcomes: it lacks a `preference` attribute. Wrap it in "
            "WithOutcomes(env, outcome, preference), or use QLearning to maximise its reward."
        )
    if own is not None and not isinstance(own, Preference):
        raise ValueError(
            "A tabular agent needs a finite list of outcomes, but this env compares them with a "
            "function. Use Preference.from_comparator(compare, labels), or DeepSSB."
        )
    chosen = required_preference(own if preference is None else preference)
    if own is not None and len(chosen) != len(own):
        raise ValueError(f"The env has {len(own)} outcomes, but the preference has {len(chosen)}.")
    return chosen


def _obstacle(env: Any, tables: Tables) -> str | None:
    """Say what keeps an env that has a model off the compiled path."""
    model = tables.model
    if isinstance(env, gym.vector.VectorEnv):
        return "A vector env is always stepped. Pass a single env."
    if type(env.np_random.bit_generator) is not np.random.PCG64:
        return "The env's np_random is not NumPy's default kind of generator."
    if model.shared_observation is not None:
        shown = model.by_observation(model.mask, True)[model.observations]
        if (shown != model.mask)[model.is_reachable].any():
            return "States that look alike have different action masks."
    return None

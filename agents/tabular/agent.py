"""What every learner that plays in a finite env shares."""

import math
from typing import TypeAlias

import numpy as np

from ssbrl.agents.tabular.compiled_run import CompiledRun, check_compilable
from ssbrl.agents.tabular.starts import Starts
from ssbrl.aliases import Bools, Element, Env, Floats, Info, Ints, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.interaction.compiled_stream import Simulator
from ssbrl.interaction.mask_forms import MaskDecoder
from ssbrl.interaction.masks import Masks
from ssbrl.interaction.signature import Signature, Source, signature_of
from ssbrl.interaction.stream import labels_of, outcome_of, outcome_order
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models.outcome_mdp import OutcomeMDP, required_preference
from ssbrl.models.problems import tables_of
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.preferences import Preference
from ssbrl.spaces import Index, is_finite, table_shape
from ssbrl.training import OnlineAgent, Plan, Run
from ssbrl.training.batch import table_policy
from ssbrl.training.online import measured_on, stepped_run

# The reward, the next state, whether it terminated, and the outcome. A plain tuple is the quickest.
Move: TypeAlias = tuple[float, int, bool, int]


class TabularAgent(OnlineAgent):
    """Numbers observations and actions, remembers their masks, and adds the compiled path.

    A learner supplies `_choose` and `_learn` for the Python path, and `_play` for the compiled one.
    """

    _is_tabular = True

    def __init__(self, env: Source, discount: float | None, seed: int | None) -> None:
        super().__init__(env, discount=discount, seed=seed)
        if self.opponent_space is not None:
            raise ValueError(
                f"{type(self).__name__} plays alone, but this is a two-player game. Use LSPI or "
                "ModelBasedMinimax, or fix the other player with AgainstOpponent."
            )
        observations = Index(self.observation_space)
        self._actions = Index(self.action_space, role="action")
        self._mask = np.ones(table_shape(observations, self._actions), dtype=bool)
        # Python calls a bound method sooner than an object.
        self._state_of, self._number_of = observations.__call__, self._actions.__call__
        self._decode_mask = MaskDecoder(self.action_space).decode
        self._seen_masks: dict[int, Ints | None] = {}
        self._starts = Starts(len(self._mask), self.signature.same_start)

    def act(self, observation: Element, *, action_masks: Masks = None, lane: int = 0) -> Element:
        state = self._state_of(observation)
        if action_masks is not self._seen_masks.get(state):
            self._note_mask(state, self._decode_mask(action_masks))
        return self._actions.element(self._choose(state, lane))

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
        state, following = self._state_of(observation), self._state_of(next_observation)
        outcome = NO_OUTCOME
        if self.preference is not None and (terminated or truncated):
            terminated, outcome = True, int(outcome_of(info, self.preference))
        elif self.preference is None and not math.isfinite(reward := float(reward)):
            raise ValueError(f"Rewards must be finite, with no NaN, but the env paid {reward}.")
        mask = None if terminated else info.get("action_mask")
        if mask is not self._seen_masks.get(following):
            self._note_mask(following, self._decode_mask(mask, truncated))
        move = (reward, following, bool(terminated), outcome)
        self._learn(lane, state, self._number_of(action), move)
        self._handed_out.clear()

    def _choose(self, state: int, lane: int) -> int:
        raise NotImplementedError

    def _learn(self, lane: int, state: int, action: int, move: Move) -> None:
        """Learn from a step. Its outcome is NO_OUTCOME unless the learner has a preference."""
        raise NotImplementedError

    def _play(self, simulator: Simulator, rng: Ints, steps: int) -> None:
        """Choose and learn for `steps` steps, in lane 0. `rng` is the simulator's."""
        raise NotImplementedError

    def _masks_changed(self, start: int, stop: int) -> None:
        """React to new rows start:stop of `_mask`."""

    def _note_mask(self, state: int, flags: Ints | None) -> None:
        if flags is not None and flags is not self._seen_masks.get(state) and flags.any():
            self._mask[state], self._seen_masks[state] = flags, flags
            self._masks_changed(state, state + 1)

    def _set_masks(self, mask: Bools) -> None:
        self._mask[:] = mask
        self._seen_masks.clear()
        self._masks_changed(0, len(self._mask))
        self.forget_policies()

    def abandon_episodes(self) -> None:
        self._starts.of_lane.clear()

    def run_on(self, env: Env | VectorEnv, plan: Plan) -> Run:
        model = None
        try:
            tables = tables_of(env)
            model = measured_on(self, tables)
            if isinstance(model, OutcomeMDP) and isinstance(self.preference, Preference):
                self._starts.check_solvable(model)
            if plan.resumed is None:
                self._set_masks(tables.model.by_observation(tables.model.mask, True))
            check_compilable(env, tables)
            if (type(self).act, type(self).observe) != (TabularAgent.act, TabularAgent.observe):
                raise NoModelError(f"{type(self).__name__} overrides act or observe.")
            if outcome_order(signature_of(env).preference, self.preference):
                raise NoModelError("The env lists its outcomes in another order than the agent.")
            if plan.compiled is not False:
                return CompiledRun(self, env, plan, model, tables, self._play)
        except NoModelError as obstacle:
            if plan.compiled:
                raise NoModelError(f"compiled=True cannot apply. {obstacle}") from None
        return stepped_run(self, env, plan, model)

    def _policy_from(self, weights: Floats) -> TabularPolicy:
        """Return the policy that plays available actions in proportion to weights [S, A]."""
        self._starts.warn_if_forgotten(self._mask)
        return table_policy(self.signature, normalised(weights * self._mask, self._mask), 0)

    def get_state(self) -> Tree:
        return super().get_state() | {"mask": self._mask} | self._starts.get_state()

    def set_state(self, state: Tree) -> None:
        """Subclasses restore their own tables first, since this announces the masks."""
        super().set_state(state)
        self._starts.set_state(state)
        self._set_masks(state["mask"])
        if not self._mask.any(axis=1).all():
            raise ValueError("a mask allows no action")


def preference_for(signature: Signature, given: Preference | Judge | None) -> Preference | Judge:
    """Return what a tabular learner is to pursue. A Preference is put in the env's order."""
    own = signature.preference
    if given is None and own is None:
        for_reward = "`lambda episode: episode.total_reward` and `lambda x, y: x - y`"
        is_tabular = is_finite(signature.observation_space) and is_finite(signature.action_space)
        raise ValueError(
            "This env has no outcomes: it lacks a `preference` attribute. Wrap it in "
            "WithOutcomes(env, outcome, preference). To maximise its reward, "
            + ("use QLearning." if is_tabular else f"the last two are {for_reward}.")
        )
    labels, chosen = labels_of(own), own if given is None else given
    if own is not None and labels is None:
        raise ValueError(
            "A tabular agent needs a finite list of outcomes, but this env compares them with a "
            "function. Use Preference.from_comparator(compare, labels), a Judge with labels, or "
            "DeepSSB."
        )
    listed = chosen.preference if isinstance(chosen, Judge) else required_preference(chosen)
    matched = listed if labels is None else listed.matched(labels)
    return chosen if isinstance(chosen, Judge) else matched

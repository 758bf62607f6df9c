"""What every learner that plays in a finite env shares."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ssbrl.agents.tabular.compiled_run import CompiledRun, Play, check_compilable
from ssbrl.agents.tabular.past import Past
from ssbrl.agents.tabular.starts import Starts
from ssbrl.aliases import Bools, Element, Env, Floats, Info, Ints, VectorEnv
from ssbrl.errors import NoModelError
from ssbrl.interaction.compiled_stream import Simulator
from ssbrl.interaction.mask_forms import MaskDecoder
from ssbrl.interaction.masks import Masks
from ssbrl.interaction.signature import Signature, Source, attribute, signature_of
from ssbrl.interaction.stream import labels_of, outcome_of, outcome_order
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.models.outcome_mdp import OutcomeMDP, required_preference
from ssbrl.models.outcome_rules import OutcomeRules
from ssbrl.models.problems import tables_of
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.policies import TabularPolicy, normalised
from ssbrl.preferences import Preference, PreferenceLike
from ssbrl.preferences.met import MetOutcomes
from ssbrl.spaces import MAX_TABLE_ENTRIES, Index, as_finite, is_finite, table_shape
from ssbrl.training import OnlineAgent, Plan, Run
from ssbrl.training.batch import table_policy
from ssbrl.training.online import ExactModel, OnlineRun, measured_on, stepped_run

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
        if rules := attribute(env, "outcome_rules"):
            rules.augmentation.check_countable()
        observations = Index(self.observation_space)
        self._actions = Index(self.action_space, role="action")
        self._mask = np.ones(table_shape(observations, self._actions), dtype=bool)
        # Python calls a bound method sooner than an object.
        self._state_of, self._number_of = observations.__call__, self._actions.__call__
        self._decode_mask = MaskDecoder(self.action_space).decode
        self._seen_masks: dict[int, Ints | None] = {}
        self._starts = Starts(len(self._mask), self.signature.same_start)
        self._met: MetOutcomes | None = None  # under a comparing function
        self._past: Past | None = None  # under any preference
        self._is_running, self._checked_at = False, 0

    @property
    def visits(self) -> Ints:
        """[observations, actions]: how often each has been tried."""
        raise NotImplementedError

    def _pursue(self, env: Source, preference: PreferenceLike) -> None:
        """Take on a preference, and with it the rules by which an env gives outcomes."""
        self.preference, own = preference, self.signature.preference
        listed: Any = own if labels_of(own) else preference
        if labels_of(listed):
            number, outcomes = listed.index, len(listed.labels)
        else:
            self._met = MetOutcomes(preference)
            number, outcomes = self._met.number, None
        self._past = Past(self._actions.size, number, outcomes, self.signature.same_start)
        self._past.follow(self._rules_of(env), True)

    def _rules_of(self, env: Source) -> OutcomeRules | None:
        """Return those of WithOutcomes, unless a wrapper further out has another space."""
        rules = attribute(env, "outcome_rules")
        is_shown = rules and as_finite(rules.augmentation.space) == self.observation_space
        return rules if is_shown else None

    def _margins(self, outcomes: Ints) -> Floats:
        """Return the preference [n, n] between some outcomes, as it now stands."""
        if self._met is not None:
            return self._met.matrix(outcomes)
        listed: Any = getattr(self.preference, "preference", self.preference)  # a judge's estimate
        listed = listed.matched(labels_of(self.signature.preference) or listed.labels)
        return listed.matrix[np.ix_(outcomes, outcomes)]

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
            terminated, found = True, outcome_of(info, self.preference)
            outcome = int(found) if self._met is None else self._met.number(found)
        elif self.preference is None and not math.isfinite(reward := float(reward)):
            raise ValueError(f"Rewards must be finite, with no NaN, but the env paid {reward}.")
        mask = None if terminated else info.get("action_mask")
        if mask is not self._seen_masks.get(following):
            self._note_mask(following, self._decode_mask(mask, truncated))
        move = (reward, following, bool(terminated), outcome)
        self._learn(lane, state, action := self._number_of(action), move)
        self._handed_out.clear()
        if self._past is not None:
            self._past.add(lane, state, action, move, info)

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
        if self._past and self._past.inner:
            self._past.inner.note_masks(self._mask, start, stop)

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
        if self._past is not None:
            self._past.abandon_episodes()

    def run_on(self, env: Env | VectorEnv, plan: Plan) -> Run:
        if self._past is not None:
            self._past.follow(self._rules_of(env), not self.visits.any())
        run = self._quickest_run(env, plan)
        if run.model is not None:  # Each row of the history then builds a whole table.
            run.evaluations = min(run.evaluations, MAX_TABLE_ENTRIES // self._mask.size)
        self._is_running = True
        run.on_finish, run.on_close = partial(self._finish, run.model), self._close
        return run

    def _quickest_run(self, env: Env | VectorEnv, plan: Plan) -> OnlineRun:
        model = None
        try:
            tables = tables_of(env)
            model = measured_on(self, tables)
            if self._past is not None:
                self._past.note_model(env, tables)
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
                return CompiledRun(self, env, plan, model, tables, self._player(env))
        except NoModelError as obstacle:
            if plan.compiled:
                raise NoModelError(f"compiled=True cannot apply. {obstacle}") from None
        return stepped_run(self, env, plan, model)

    def _player(self, env: Env | VectorEnv) -> Play:
        return self._play

    def _finish(self, model: ExactModel | None) -> None:
        if complaint := self._complaint(lambda: self.policy.probabilities, model):
            raise ValueError(complaint)

    def _close(self) -> None:
        self._is_running = False
        if self._past is not None and self._past.steps > self._checked_at:
            self._checked_at = 0  # The run was stopped, so its policy is still to be checked.
            self.forget_policies()

    def _complaint(self, chances: Callable[[], Floats], model: ExactModel | None) -> str | None:
        if self._past is None:
            return None
        self._checked_at = self._past.steps
        return self._past.complaint(
            chances, model if isinstance(model, OutcomeMDP) else None, self._margins
        )

    def _policy_from(self, weights: Floats) -> TabularPolicy:
        """Return the policy that plays available actions in proportion to weights [S, A]."""
        self._starts.warn_if_forgotten(self._mask)
        chances = normalised(weights * self._mask, self._mask)
        # In a user's own loop there is no end at which to refuse, so it warns as the steps double.
        is_due = self._past and not self._is_running and self._past.steps > 2 * self._checked_at
        if is_due and (complaint := self._complaint(lambda: chances, None)):
            warnings.warn(complaint, RuntimeWarning, stacklevel=1)
        return table_policy(self.signature, chances, 0)

    def get_state(self) -> Tree:
        state = super().get_state() | {"mask": self._mask} | self._starts.get_state()
        state |= self._past.get_state() if self._past else {}
        return state | ({} if self._met is None else {"met": self._met.get_state()})

    def set_state(self, state: Tree) -> None:
        """Subclasses restore their own tables first, since this announces the masks."""
        super().set_state(state)
        self._starts.set_state(state)
        if self._met is not None:
            self._met.set_state(state["met"])
        if self._past is not None:
            self._past.set_state(state)
            self._checked_at = self._past.steps
        self._set_masks(state["mask"])
        if not self._mask.any(axis=1).all():
            raise ValueError("a mask allows no action")


def preference_for(signature: Signature, given: PreferenceLike | None) -> PreferenceLike:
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
    if not callable(chosen):
        return required_preference(chosen)
    listed = chosen.preference if isinstance(chosen, Judge) else chosen
    if not isinstance(listed, Preference):
        return chosen if labels is None else Preference.from_comparator(chosen, labels)
    if own is not None and labels is None:
        raise ValueError(
            "This env has no list of outcomes, so preference must be a function compare(x, y). "
            "Give WithOutcomes a Preference, or a Judge with labels."
        )
    matched = listed if labels is None else listed.matched(labels)
    return chosen if isinstance(chosen, Judge) else matched

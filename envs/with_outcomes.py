"""Giving any env outcomes, and a preference between them."""

import copy
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from ssbrl import checks
from ssbrl.aliases import Element, Env, Floats, Info, Ints, ResetResult, StepResult, Wrapper
from ssbrl.errors import NoModelError
from ssbrl.interaction.signature import attribute, signature_of
from ssbrl.judges import Judge
from ssbrl.models.augmentation import Augmentation, rounded
from ssbrl.models.episode import Episode, Transition
from ssbrl.models.outcome_mdp import required_preference
from ssbrl.models.outcome_rules import OutcomeRules
from ssbrl.models.problems import Tables, time_limit
from ssbrl.models.unrolling import unrolled_model
from ssbrl.preferences import Outcome, Preference, PreferenceLike
from ssbrl.preferences.met import MetOutcomes

_NUMBERS = (float, int, np.number)


class WithOutcomes(Wrapper, gym.utils.RecordConstructorArgs):
    """Ends each episode with info["outcome"]. A time-out is an outcome, and so a termination.

    env: a single one-player env, with any TimeLimit already around it.
    outcome: takes an Episode and returns one of the preference's labels.
    preference: a Preference, a Judge, or compare(x, y), positive when x wins. Without labels, an
        outcome is any object. A Judge is never asked here: a model has its estimate so far.
    observe: any of "time", "return" and "start", to append to each observation the steps taken,
        the reward so far and the episode's first observation.
    horizon: the most steps in an episode; by default the env's time limit.
    returns: a list or range with every running total that can occur, and perhaps more, which
        observing "return" needs in a finite space. The observation holds the total's position.
    record: whether the Episode has its trajectory.
    same_start: whether an episode is compared only with those that began as it did.

    Vector rewards add up to a vector `total_reward`. Each step pays the sum of the entries, and has
    them all in info["vector_reward"].

    >>> won = ssbrl.Preference.dominance([0, 1], labels=["no", "yes"])
    >>> ending = lambda episode: "yes" if episode.total_reward > 0 else "no"
    >>> env = ssbrl.WithOutcomes(gym.make("FrozenLake-v1"), ending, won, observe="time")
    >>> ssbrl.solve(env).outcomes.round(3)
    array([0.256, 0.744])
    """

    def __init__(
        self,
        env: Env,
        outcome: Callable[[Episode], Outcome],
        preference: PreferenceLike,
        *,
        observe: Iterable[str] | str = (),
        horizon: int | None = None,
        returns: Iterable[Any] | None = None,
        record: bool = False,
        same_start: bool = False,
    ) -> None:
        observe = (observe,) if isinstance(observe, str) else tuple(_listed("observe", observe))
        returns = None if returns is None else _listed("returns", returns)
        options = {"observe": observe, "horizon": horizon, "returns": returns, "record": record}
        gym.utils.RecordConstructorArgs.__init__(
            self,
            outcome=outcome,
            preference=preference,
            **options,
            same_start=same_start,
            _disable_deepcopy=True,
        )
        if not isinstance(env, gym.Env) or attribute(env, "players") == 2:
            raise ValueError(
                "WithOutcomes wraps a single one-player env. Wrap each copy of a vector env, and "
                "put AgainstOpponent around a game first."
            )
        if not callable(outcome):
            raise ValueError(f"outcome must be a function of an Episode, but got {outcome!r}.")
        super().__init__(env)
        self.preference = preference if callable(preference) else required_preference(preference)
        self.same_start = bool(checks.one_of("same_start", same_start, (False, True)))
        self.discount = None  # Outcomes are not discounted, whatever the inner env says.
        limit = time_limit(env)
        self._horizon = limit if horizon is None else checks.whole_number("horizon", horizon)
        if limit and horizon and horizon > limit:
            raise ValueError(
                f"horizon = {horizon} is past the env's time limit of {limit}. Raise that too, "
                "with gym.make(..., max_episode_steps=...)."
            )
        self._outcome, self._records = outcome, record
        self._read: set[str] = set()  # what `outcome` has asked a model for
        objectives = math.prod(getattr(attribute(env, "reward_space"), "shape", None) or ())
        self._augmentation = Augmentation(
            signature_of(env).observation_space, observe, self._horizon, returns, objectives
        )
        self.observation_space = self._augmentation.space if observe else env.observation_space
        self._begin(None)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        """Return the first observation and info. seed and options go to the inner env."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._begin(observation)
        return self._augmentation(observation, 0, 0.0, self._start, False), info

    def step(self, action: Element) -> StepResult:
        """Return Gymnasium's five results for an action. No episode is ever truncated."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        paid = self._earn(reward)
        if self._records:
            before = self._trajectory[-1].next_observation if self._trajectory else self._start
            taken, reached = copy.deepcopy((action, observation))
            self._trajectory.append(Transition(before, taken, paid, reached))
        is_over = bool(terminated or truncated or self._length == self._horizon)
        if is_over:
            facts = {"total_reward": rounded(self._total), "length": self._length}
            facts |= {"start": self._start, "info": _detached(info)}
            if self._records:
                facts["trajectory"] = self._trajectory
            episode = Episode(_detached(observation), bool(terminated), facts)
            info = {**info, "outcome": self._outcome_of(episode)}
            if not terminated:
                info["timed_out"] = True
        shown = self._augmentation(observation, self._length, self._total, self._start, is_over)
        if not isinstance(paid, float):
            paid, info = sum(paid.tolist()), {**info, "vector_reward": paid}
        return shown, paid, is_over, False, info

    def _begin(self, observation: Element) -> None:
        self._start, self._length = _detached(observation), 0
        self._total: Any = 0.0
        self._trajectory: list[Transition] = []

    def _earn(self, reward: Element) -> float | Floats:
        """Count a step. Return its reward, as a float or a vector of our own."""
        paid = float(reward) if isinstance(reward, _NUMBERS) else np.array(reward, float).ravel()
        if not isinstance(paid, float) and paid.size == 1:
            paid = paid.item()
        self._length, self._total = self._length + 1, self._total + paid
        if math.isnan(self._total if isinstance(self._total, float) else sum(self._total.tolist())):
            raise ValueError(
                f"An episode whose return is NaN has no outcome, but the env paid {reward} on "
                f"step {self._length}. Correct that reward, or wrap the env in TransformReward."
            )
        return paid

    def _outcome_of(self, episode: Episode) -> Outcome:
        label = self._outcome(episode)
        if isinstance(self.preference, Preference | Judge) and self.preference.labels:
            return self.preference.index(label)
        if isinstance(label, float | np.floating) and np.isnan(label):
            raise ValueError(f"An outcome cannot be NaN, but it is for {episode}. Check `outcome`.")
        return _detached(label)

    def sendable_preference(self) -> CloudpickleWrapper:
        """Return the preference in a form that a subprocess can send, though it be a lambda."""
        return CloudpickleWrapper(cast(Any, self.preference))

    def last_observations(self, inner: Ints, lengths: Ints, totals: Floats, starts: Ints) -> Ints:
        """Return the numbers of the observations that end some episodes, which a model lacks.

        inner, starts: [episodes], the numbers of the inner env's last and first observations.
        lengths, totals: [episodes], their steps and their returns.
        """
        return self._augmentation.numbers(inner, lengths, totals, starts, True)

    @property
    def outcome_rules(self) -> OutcomeRules | None:
        """What a learner needs to foresee outcomes, unless they may depend on the trajectory."""
        rules = (self._augmentation, self._horizon, self._outcome, self._read)
        return None if self._records else OutcomeRules(*rules)

    def transform_model(self, tables: Tables, max_states: int, compares: bool) -> Tables:
        """Return the OutcomeMDP, of at most max_states, that the inner env's tables make.

        compares: whether a comparing function may be asked about all the outcomes that are found.
        """
        preference: Preference | MetOutcomes | None = listed_preference(self.preference)
        if preference is None and compares and not isinstance(self.preference, Judge):
            preference = MetOutcomes(self.preference)
        if preference is None:
            raise NoModelError(
                "Outcomes that are not listed have no finite model. List them, with "
                "Preference.from_comparator or a Judge's labels, or estimate with evaluate."
            )
        if (rules := self.outcome_rules) is None:
            raise NoModelError("With record=True an outcome may depend on the whole trajectory.")
        limited = tables.limited(self._horizon)
        return Tables(unrolled_model(limited, rules, preference, self.same_start, max_states))


def listed_preference(preference: PreferenceLike | None) -> Preference | None:
    """Return a Preference, or a Judge's estimate of one, or None if the outcomes have no list."""
    if isinstance(preference, Judge) and preference.labels:
        return preference.preference
    return preference if isinstance(preference, Preference) else None


def _listed(name: str, values: Iterable[checks.T]) -> list[checks.T]:
    if not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list or a tuple, but got {values!r}.")
    return list(values)


def _detached(value: Any) -> Any:
    """Return value with arrays and containers of its own, since an env may write over them.

    A deep copy would fail on an info that holds a simulator, and change what an object is equal to.
    """
    if type(value) in (list, tuple):
        return type(value)(map(_detached, value))
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _detached(item)) for key, item in value.items())
    return value.copy() if isinstance(value, np.ndarray) else value

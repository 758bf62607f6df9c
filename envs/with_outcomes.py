"""Giving any env outcomes, and a preference between them."""

import copy
from collections.abc import Callable, Iterable

import gymnasium as gym

from ssbrl import checks
from ssbrl.aliases import Element, Env, Floats, Info, Ints, ResetResult, StepResult, Wrapper
from ssbrl.envs.augmentation import Augmentation, rounded
from ssbrl.envs.episode import Episode, Transition
from ssbrl.envs.unrolling import unroll
from ssbrl.errors import NoModelError
from ssbrl.interaction.signature import attribute
from ssbrl.models.outcome_mdp import required_preference
from ssbrl.models.problems import Tables, time_limit
from ssbrl.preferences import Outcome, Preference, PreferenceLike


class WithOutcomes(Wrapper, gym.utils.RecordConstructorArgs):
    """Ends each episode with info["outcome"]. A time-out is an outcome, and so a termination.

    env: a single one-player env, with any TimeLimit already around it.
    outcome: takes an Episode and returns one of the preference's labels.
    preference: a Preference; or compare(x, y), positive when x wins, and then an outcome is any
        object.
    observe: "time" and/or "return", to append the steps taken and the reward so far.
    horizon: the most steps in an episode; by default the env's time limit.
    returns: every running total that can occur, which observing "return" needs in a finite space.
        The observation holds the total's position in this list.
    record: whether the Episode has its trajectory.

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
        returns: Iterable[float] | None = None,
        record: bool = False,
    ) -> None:
        observe = (observe,) if isinstance(observe, str) else tuple(_listed("observe", observe))
        returns = None if returns is None else _listed("returns", returns)
        options = {"observe": observe, "horizon": horizon, "returns": returns, "record": record}
        gym.utils.RecordConstructorArgs.__init__(
            self, outcome=outcome, preference=preference, **options, _disable_deepcopy=True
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
        self.discount = None  # Outcomes are not discounted, whatever the inner env says.
        limit = time_limit(env)
        self._horizon = limit if horizon is None else checks.whole_number("horizon", horizon)
        if limit and horizon and horizon > limit:
            raise ValueError(
                f"horizon = {horizon} is past the env's time limit of {limit}. Raise that too, "
                "with gym.make(..., max_episode_steps=...)."
            )
        self._outcome, self._records = outcome, record
        self._augmentation = Augmentation(env.observation_space, observe, self._horizon, returns)
        self.observation_space = self._augmentation.space
        self._length, self._total = 0, 0.0
        self._trajectory: list[Transition] = []
        self._last: Element = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        """Return the first observation and info. seed and options go to the inner env."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._length, self._total, self._trajectory = 0, 0.0, []
        self._last = copy.deepcopy(observation) if self._records else None
        return self._augmentation(observation, 0, 0.0, False), info

    def step(self, action: Element) -> StepResult:
        """Return Gymnasium's five results for an action. No episode is ever truncated."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._length += 1
        self._total += float(reward)
        if self._records:
            taken, reached = copy.deepcopy((action, observation))
            self._trajectory.append(Transition(self._last, taken, float(reward), reached))
            self._last = reached
        is_over = bool(terminated or truncated or self._length == self._horizon)
        if is_over:
            facts = {"total_reward": rounded(self._total), "length": self._length, "info": info}
            if self._records:
                facts["trajectory"] = self._trajectory
            episode = Episode(observation, bool(terminated), facts)
            info = {**info, "outcome": self._outcome_of(episode)}
        shown = self._augmentation(observation, self._length, self._total, is_over)
        return shown, reward, is_over, False, info

    def _outcome_of(self, episode: Episode) -> Outcome:
        label = self._outcome(episode)
        return self.preference.index(label) if isinstance(self.preference, Preference) else label

    def last_observations(self, inner: Ints, lengths: Ints, totals: Floats, starts: Ints) -> Ints:
        """Return the numbers of the observations that end some episodes, which a model lacks.

        inner, starts: [episodes], the numbers of the inner env's last and first observations.
        lengths, totals: [episodes], their steps and their returns.
        """
        return self._augmentation.numbers(inner, lengths, totals, True)

    def transform_model(self, tables: Tables, max_states: int) -> Tables:
        """Return the OutcomeMDP, of at most max_states, that the inner env's tables make."""
        if not isinstance(self.preference, Preference):
            raise NoModelError(
                "Outcomes that are compared by a function have no finite model. List them with "
                "Preference.from_comparator, or estimate with evaluate and compare."
            )
        if self._records:
            raise NoModelError("With record=True an outcome may depend on the whole trajectory.")
        limited = tables.limited(self._horizon)
        return Tables(
            unroll(limited, self._augmentation, self._outcome_of, self.preference, max_states)
        )


def _listed(name: str, values: Iterable[checks.T]) -> list[checks.T]:
    if not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list or a tuple, but got {values!r}.")
    return list(values)

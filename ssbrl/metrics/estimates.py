"""Measures of a policy that need no model: play episodes, and give confidence intervals."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Env, Floats
from ssbrl.interaction.signature import signature_of
from ssbrl.interaction.stream import check_single
from ssbrl.policies import PolicyLike
from ssbrl.policies.playing import play
from ssbrl.preferences import Outcome, Preference, PreferenceLike, as_relation


@dataclass(frozen=True)
class Estimate:
    """A mean and its confidence interval.

    mean: the estimate, which `float` gives too.
    low, high: the ends of the interval.
    """

    mean: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        return f"{self.mean:.4g} [{self.low:.4g}, {self.high:.4g}]"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What a policy did.

    reward: its undiscounted return.
    length: the steps in an episode.
    chances: of each outcome, by label. It is empty unless the outcomes are listed.
    returns: [episodes], of each episode that was played.
    outcomes: each one's info["outcome"], if the env has a preference.
    """

    reward: Estimate
    length: Estimate
    chances: dict[Hashable, Estimate]
    returns: Floats = field(repr=False)
    outcomes: list[Outcome] = field(repr=False)

    @property
    def distribution(self) -> Floats:
        """The share of episodes that ended in each outcome."""
        return np.array([chance.mean for chance in self.chances.values()])


@dataclass(frozen=True)
class Comparison:
    """One policy against another.

    margin: the mean preference for the first's outcome over the second's. Above 0 it is better.
    win, tie, loss: the chance of each, for the first.
    """

    margin: Estimate
    win: Estimate
    tie: Estimate
    loss: Estimate


def evaluate(
    env: Env,
    policy: PolicyLike,
    *,
    episodes: int = 1_000,
    opponent: PolicyLike = None,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Evaluation:
    """Return estimates of a policy's undiscounted return, episode length and outcomes, by play.

    env: a single env, or a two-player ParallelEnv.
    policy: a policy, an array [S, A], an SB3 model, or None for uniform play.
    episodes: how many to play.
    opponent: in a game, who plays the other seat. None is uniform.
    player: the policy's seat, 0 or 1. The return is that player's.
    confidence: the level of the intervals.
    seed: for the env and the policies' draws.

    >>> evaluation = ssbrl.evaluate(gym.make("ssbrl/GardnerDice-v0"), None, seed=0)
    >>> evaluation.reward.low < 3.5 < evaluation.reward.high
    True
    """
    episodes = checks.whole_number("episodes", episodes, least=2)
    confidence = checks.number("confidence", confidence, low=0, high=1 - 1e-12, above=True)
    check_single(env)
    signature = signature_of(env)
    preference = signature.preference
    checks.one_of("player", player, (0,) if signature.opponent_space is None else (0, 1))
    seated = (opponent, policy) if player else (policy, opponent)
    returns, lengths, outcomes = np.zeros(episodes), np.zeros(episodes), []
    episode = 0
    for step in play(env, *seated, checks.optional_seed(seed), must_end=True):
        returns[episode] += -step.reward if player else step.reward
        lengths[episode] += 1
        if step.terminated or step.truncated:
            if preference is not None:
                outcomes.append(step.info["outcome"])
            if (episode := episode + 1) == episodes:
                break
    chances = {}
    if isinstance(preference, Preference):
        counts = zip(
            preference.labels, np.bincount(outcomes, minlength=len(preference)), strict=True
        )
        chances = {label: _share(count, episodes, confidence) for label, count in counts}
    means = (mean_of(returns, confidence), mean_of(lengths, confidence))
    return Evaluation(*means, chances, returns, outcomes)


def compare(
    env: Env,
    policy: PolicyLike,
    other: PolicyLike,
    *,
    episodes: int = 1_000,
    opponent: PolicyLike = None,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Comparison:
    """Return how one policy does against another, from independent pairs of episodes.

    env: its preference judges each pair. If it has none, the higher return wins.
    policy, other: as `evaluate` takes them.
    episodes: how many each policy plays.
    opponent, player, confidence, seed: as in `evaluate`.

    >>> env = gym.make("ssbrl/Millionaire-v0")
    >>> ssbrl.compare(env, ssbrl.solve(env).policy, None, seed=0).margin.low > 0
    True
    """
    seeds = np.random.SeedSequence(checks.optional_seed(seed)).generate_state(2).tolist()
    shared: Any = {"episodes": episodes, "opponent": opponent, "player": player}
    first, second = (
        evaluate(env, each, **shared, confidence=confidence, seed=own_seed)
        for each, own_seed in zip((policy, other), seeds, strict=True)
    )
    margins = _margins(signature_of(env).preference, first, second)
    shares = (int(np.sum(np.sign(margins) == sign)) for sign in (1, 0, -1))
    odds = (_share(count, len(margins), confidence) for count in shares)
    return Comparison(mean_of(margins, confidence), *odds)


def mean_of(samples: Floats, confidence: float) -> Estimate:
    """Return a mean with Student's interval, whose ends are NaN for a single sample."""
    from scipy.special import stdtrit

    mean, count = float(samples.mean()), len(samples)
    if count < 2:
        return Estimate(mean, np.nan, np.nan)
    radius = float(stdtrit(count - 1, (1 + confidence) / 2) * samples.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, mean - radius, mean + radius)


def _share(count: int, total: int, confidence: float) -> Estimate:
    """Return a proportion with Wilson's interval, which stays honest near 0 and 1."""
    from scipy.special import ndtri

    share, z = float(count / total), float(ndtri((1 + confidence) / 2))
    centre = (count + z * z / 2) / (total + z * z)
    radius = z * np.sqrt(count * (1 - share) + z * z / 4) / (total + z * z)
    low, high = max(float(centre - radius), 0.0), min(float(centre + radius), 1.0)
    return Estimate(share, min(low, share), max(high, share))


def _margins(preference: PreferenceLike | None, first: Evaluation, second: Evaluation) -> Floats:
    if preference is None:
        # The same rewards in another order are a tie, whatever rounding does to their sum.
        is_tie = np.isclose(first.returns, second.returns, rtol=1e-12, atol=1e-12)
        return np.where(is_tie, 0.0, np.sign(first.returns - second.returns))
    return as_relation(preference).margins(first.outcomes, second.outcomes)

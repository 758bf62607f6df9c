"""Measures of a policy that need no model: play episodes, and give confidence intervals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.interaction.signature import signature_of
from ssbrl.interaction.stream import check_single
from ssbrl.policies.playing import play
from ssbrl.preferences import Comparator, Preference, as_relation


@dataclass(frozen=True)
class Estimate:
    """A mean and its confidence interval."""

    mean: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        return f"{self.mean:.4g} [{self.low:.4g}, {self.high:.4g}]"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What a policy did. `chances` is by label, and empty unless the env has a Preference."""

    reward: Estimate
    length: Estimate
    chances: dict[Any, Estimate]
    returns: Floats = field(repr=False)
    outcomes: list[Any] = field(repr=False)  # each episode's info["outcome"], if the env has any

    @property
    def distribution(self) -> Floats:
        """The share of episodes that ended in each outcome."""
        return np.array([chance.mean for chance in self.chances.values()])


@dataclass(frozen=True)
class Comparison:
    """One policy against another. A `margin` above 0 favours the first."""

    margin: Estimate
    win: Estimate
    tie: Estimate
    loss: Estimate


def evaluate(
    env: Any,
    policy: Any,
    *,
    episodes: int = 1_000,
    opponent: Any = None,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Evaluation:
    """Play a policy and estimate its undiscounted return, episode length and outcomes.

    In a game the policy sits in seat `player`, against `opponent` (uniform by default).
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
    env: Any,
    policy: Any,
    other: Any,
    *,
    episodes: int = 1_000,
    opponent: Any = None,
    player: int = 0,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Comparison:
    """Play independent pairs of episodes, one by each policy, and judge every pair.

    The judge is the env's preference. In an env without one, the higher return wins.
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


def _margins(
    preference: Preference | Comparator | None, first: Evaluation, second: Evaluation
) -> Floats:
    if preference is None:
        # The same rewards in another order are a tie, whatever rounding does to their sum.
        is_tie = np.isclose(first.returns, second.returns, rtol=1e-12, atol=1e-12)
        return np.where(is_tie, 0.0, np.sign(first.returns - second.returns))
    return as_relation(preference).margins(first.outcomes, second.outcomes)

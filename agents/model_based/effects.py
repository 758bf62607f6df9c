"""How much better one action is than another in each state, by empirical Bayes.

Everything is in units of the state's own spread, so that all states can share one prior. In some
share of states the logger knew best: its favourites are equally good, and the rarer an action the
worse. In the rest, actions differ at random. The log decides that share and how far actions
differ, and both are averaged over, since a small log leaves them uncertain.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.compiled import inline_kernel, kernel

SIZES = np.array([0.01, 0.03, 0.06, 0.1, 0.17, 0.3, 0.5, 0.8, 1.3])  # of the actions' effects
EXPERT_SHARES = np.array([0.0, 0.2, 0.4, 0.6, 0.8, 0.93, 0.995])
# Per unit of size: how far an expert's favourites differ, and its rarest action's loss and spread.
FAVOURITE_SPREAD, RARE_LOSS, RARE_SPREAD = 0.03, 1.6, 0.8
RARITY_POWER = 4  # An equilibrium mixes unevenly, so only a very rare action is a rejected one.
# A state's size is log-normal around the common one, or else any: plain evidence always wins.
SIZE_SPREAD, OUTLIERS = 0.6, 0.01
CONCENTRATIONS, UNIFORM_CONCENTRATION = np.geomspace(0.02, 5e4, 31), 300
FITTED_STATES = 4_000
PESSIMISM = 0.2  # standard deviations


class LoggedPlay(NamedTuple):
    """How one player of a log chose."""

    mix: Floats  # [S, A], the frequencies, drawn towards uniform as far as they look like chance
    variance: Floats  # [S], of the mix, summed over actions
    rarity: Floats  # [S, A], 0 for the favourite and near 1 for an action that is shunned
    has_favourites: float  # the chance that it did not choose uniformly


class Measurements(NamedTuple):
    """What the log says of each action, [S, A], and what else is known of each state, [S]."""

    means: Floats
    errors: Floats  # the means' variances; infinite for an action that was never logged
    known: Floats  # the part of each mean that needs no estimate
    rarity: Floats
    expert_variance: Floats  # that effects have at any size, if the logger knew best
    random_variance: Floats  # and if it did not
    level: Floats  # what the other states suggest for this one's mean
    level_precision: Floats


class Effects(NamedTuple):
    """The posterior of each action's value, [S, A]."""

    means: Floats
    variances: Floats
    trust: Floats  # the weight of the action's own measurement
    pooling: Floats  # its weight in the state's mean
    spread: Floats  # [S], the variance between actions
    expert_evidence: float  # the log of the Bayes factor for a logger who knows best

    @property
    def lower_bounds(self) -> Floats:
        """What actions are ranked by where there is no opponent."""
        return self.means - PESSIMISM * np.sqrt(self.variances)


def logged_play_of(counts: Floats, mask: Bools) -> LoggedPlay:
    """Return the play behind counts [S, A], under a Dirichlet prior that is fitted to them."""
    from scipy.special import gammaln, softmax

    widths, visits = mask.sum(axis=1), counts.sum(axis=1)
    distinct, repeats = np.unique(counts[mask], return_counts=True)
    evidence = [
        (gammaln(each * widths) - gammaln(each * widths + visits)).sum()
        + repeats @ (gammaln(each + distinct) - gammaln(each))
        for each in CONCENTRATIONS
    ]
    is_uniform = CONCENTRATIONS > UNIFORM_CONCENTRATION
    chances = softmax(evidence + np.log(10) * is_uniform)
    weights = (counts + np.exp(chances @ np.log(CONCENTRATIONS))) * mask
    mix = weights / weights.sum(axis=1, keepdims=True)
    variance = (1 - (mix**2).sum(axis=1)) / (weights.sum(axis=1) + 1)
    rarity = (1 - mix / mix.max(axis=1, keepdims=True)) ** RARITY_POWER
    return LoggedPlay(mix, variance, rarity, float(chances[~is_uniform].sum()))


def effects_of(measured: Measurements, has_favourites: float, expert_odds: float) -> Effects:
    """Fit the prior to all states, and return the posterior in each.

    expert_odds: the log of the prior odds that a logger with favourites knows best throughout.
    """
    from scipy.special import logsumexp, softmax

    states, actions = measured.means.shape
    likelihoods = np.empty((states, 2 * len(SIZES)))
    _log_likelihoods(measured, likelihoods)
    likelihoods = np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True)) + 1e-200

    # A prior is an expert share with a common size. It gives a chance to each case of a state.
    nearby = softmax(-0.5 * (np.log(SIZES[:, None] / SIZES) / SIZE_SPREAD) ** 2, axis=1)
    nearby = (1 - OUTLIERS) * nearby + OUTLIERS / len(SIZES)
    priors = np.kron(np.c_[1 - EXPERT_SHARES, EXPERT_SHARES], nearby)
    # Where nothing was ever seen to differ, as far from a rare prize, any logger would look wise.
    differs = (np.abs(measured.means) > 0.01).any(axis=1) | (measured.errors.min(axis=1) > 1e-9)
    telling = np.flatnonzero(differs & (np.isfinite(measured.errors).sum(axis=1) > 1))
    fitted = likelihoods[telling[:: 1 + len(telling) // FITTED_STATES]]
    evidence = np.log(fitted @ priors.T).sum(axis=0).reshape(len(EXPERT_SHARES), -1)
    odds = np.where(EXPERT_SHARES > 0, 2 * np.log(has_favourites + 1e-99), 0.0)
    odds[-1] += expert_odds * has_favourites
    beliefs = softmax(evidence + odds[:, None]).ravel()
    likely = beliefs > 1e-6
    cases = likelihoods * ((beliefs[likely] / (likelihoods @ priors[likely].T)) @ priors[likely])
    cases[cases < 1e-4] = 0
    cases /= cases.sum(axis=1, keepdims=True)

    means, squares, trust, pooling = sums = np.zeros((4, states, actions))
    _average(measured, cases, sums)
    gain = float(logsumexp(evidence[-1]) - logsumexp(evidence[0]))
    variances = (squares - (means - measured.means) ** 2).clip(min=0)
    return Effects(means, variances, trust, pooling, cases @ np.tile(SIZES**2, 2), gain)


@inline_kernel
def _prior(measured: Measurements, case: int, state: int, action: int) -> tuple[float, float]:
    """Return an effect's mean and variance. The later half of the cases are the expert's."""
    size = SIZES[case % len(SIZES)]
    if case < len(SIZES):
        return measured.known[state, action], size**2 + measured.random_variance[state]
    rarity = measured.rarity[state, action]
    variance = size**2 * (FAVOURITE_SPREAD**2 + (RARE_SPREAD * rarity) ** 2)
    return -size * RARE_LOSS * rarity, variance + measured.expert_variance[state]


@inline_kernel
def _pooled(measured: Measurements, case: int, state: int, action: int) -> tuple[float, float]:
    """Return an action's weight in its state's level, and what it says of that level.

    An expert's level is that of its favourites. Adding back what the others are thought to lose
    would pay a reward that was never logged, and a loop could collect it without end.
    """
    mean, variance = _prior(measured, case, state, action)
    weight = 1 / (variance + measured.errors[state, action])
    if case < len(SIZES):
        return weight, measured.means[state, action] - mean
    return weight * (1.001 - measured.rarity[state, action]), measured.means[state, action]


@kernel
def _log_likelihoods(measured: Measurements, out: Floats) -> None:
    """Score each case in each state by the differences between its actions."""
    for state in range(out.shape[0]):
        for case in range(out.shape[1]):
            precision = total = squares = logs = 0.0
            product = 1.0
            for action in range(measured.means.shape[1]):
                if measured.errors[state, action] < np.inf:
                    mean, variance = _prior(measured, case, state, action)
                    weight = 1 / (variance + measured.errors[state, action])
                    surprise = measured.means[state, action] - mean
                    precision, total = precision + weight, total + weight * surprise
                    squares, product = squares + weight * surprise**2, product * weight
                    if not 1e-100 < product < 1e100:
                        logs, product = logs + np.log(product), 1.0
            logs += np.log(product / precision)
            out[state, case] = (logs - squares + total**2 / precision) / 2


@kernel
def _average(measured: Measurements, cases: Floats, sums: Floats) -> None:
    """Add up, over the cases: the mean, the squared distance from the measurement, both weights."""
    for state in range(cases.shape[0]):
        for case in range(cases.shape[1]):
            if cases[state, case] == 0:
                continue
            precision = total = 0.0
            for action in range(measured.means.shape[1]):
                weight, measurement = _pooled(measured, case, state, action)
                precision, total = precision + weight, total + weight * measurement
            outside, chance = measured.level_precision[state], cases[state, case]
            level = (total + outside * measured.level[state]) / (precision + outside)
            for action in range(measured.means.shape[1]):
                mean, variance = _prior(measured, case, state, action)
                trust = variance / (variance + measured.errors[state, action])
                shift = (1 - trust) * (level + mean - measured.means[state, action])
                sums[0, state, action] += chance * (measured.means[state, action] + shift)
                sums[1, state, action] += chance * (shift**2 + (1 - trust) * variance)
                sums[2, state, action] += chance * trust
                sums[3, state, action] += (
                    chance * _pooled(measured, case, state, action)[0] / precision
                )

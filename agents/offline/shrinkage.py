"""How much better one action is than another, by empirical Bayes (Fay and Herriot, 1979).

An action's score is its state's level, plus its advantage, plus an error of known variance. All
states share one prior on advantages, which is of one of two kinds, and of some size:

    a logger with mere habits:  advantage ~ Normal(known reward, size^2)
    an expert:                  advantage ~ Normal(-size * rarity, (size * rarity / 2)^2)

So an expert's favourites are equally good, and the rarer an action the worse. A small log leaves
the kind and the size uncertain, so the posterior is averaged over both.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.agents.offline.targets import Measurements, ratio
from ssbrl.aliases import Bools, Floats
from ssbrl.policies import normalised

SIZES = np.geomspace(0.02, 3, 10)
EXPERT_ODDS = 30  # at most, for a logger who always has a clear favourite
EXCEPTIONS = 0.001  # the share of states in which anything goes, so that plain evidence wins
RARITY_POWER = 4  # An equilibrium mixes unevenly, so only a very rare action is a rejected one.
MOST_FITTED = 1_000  # states


class Logger(NamedTuple):
    """How one player of a log chose."""

    mix: Floats  # [S, A], the frequencies, drawn towards uniform as far as they look like chance
    rarity: Floats  # [S, A], 0 for the favourite and near 1 for an action that is hardly taken
    unevenness: float  # 0 for uniform play, and near 1 for a logger with clear favourites


class Advantages(NamedTuple):
    """The posterior of each action's score, [S, A]."""

    means: Floats
    variances: Floats
    trust: Floats  # the weight of the action's own measurement
    pooling: Floats  # its weight in the state's level
    size: float


def logger_of(taken: Floats, mask: Bools) -> Logger:
    """Return the play behind counts [S, A], under a Dirichlet prior that is fitted by moments."""
    widths, visits = mask.sum(axis=1), taken.sum(axis=1)
    pearson = ratio(widths * (taken**2).sum(axis=1), visits) - visits
    excess, most = (pearson - (widths - 1), (widths - 1) * (visits - 1))
    weights = ratio(np.ones(len(visits)), visits)
    correlation = np.clip(ratio(weights @ excess, weights @ most), 1e-6, 0.99)
    mix = normalised((taken + (1 / correlation - 1) / widths[:, None]) * mask, mask)
    shortfall = (1 - mix / mix.max(axis=1, keepdims=True)) * mask
    choosing = visits * (widths > 1)
    unevenness = ratio(choosing @ shortfall.max(axis=1), choosing.sum())
    return Logger(mix, shortfall**RARITY_POWER, float(unevenness))


class Prior(NamedTuple):
    """Either is a number, or [priors, 1, 1] for several at once."""

    is_expert: Bools
    size: Floats


EXCEPTION = Prior(np.array(False), np.array(1.0))


def shrink(measured: Measurements, logger: Logger | None) -> Advantages:
    """Fit the prior to all states' measurements [S, A], and return the posterior in each.

    logger: None where it cannot be an expert.
    """
    from scipy.special import expit

    rarity = np.zeros(measured.scores.shape) if logger is None else logger.rarity
    expert_odds = 0.0 if logger is None else EXPERT_ODDS * logger.unevenness**2
    beliefs = _beliefs(measured, rarity, expert_odds)
    rivals, exceptional = _moments(measured, rarity, EXCEPTION)
    moments = exceptional.copy()
    for belief, prior in beliefs:
        likelihoods, usual = _moments(measured, rarity, prior)
        is_usual = expit(likelihoods - rivals - np.log(EXCEPTIONS))
        moments += (belief * is_usual)[:, None] * (usual - exceptional)
    shifts, squares, trust, pooling = moments
    size = np.sqrt(sum(belief * prior.size**2 for belief, prior in beliefs))
    variances = (squares - shifts**2).clip(min=0)
    return Advantages(measured.scores + shifts, variances, trust, pooling, size)


def _beliefs(
    measured: Measurements, rarity: Floats, expert_odds: float
) -> list[tuple[float, Prior]]:
    """Return the priors that the measurements leave likely, with the chance of each."""
    from scipy.special import softmax

    scores, errors, _ = measured
    # Where nothing was ever seen to differ, as far from a rare prize, any logger would look wise.
    differs = (np.abs(scores).max(axis=1) > 1e-3) & (np.isfinite(errors).sum(axis=1) > 1)
    states = np.flatnonzero(differs)[:: 1 + differs.sum() // MOST_FITTED]
    sample, rarity = Measurements(*(each[states] for each in measured)), rarity[states]

    is_expert, sizes = np.repeat([False, True], len(SIZES)), np.tile(SIZES, 2)
    usual = _fit(sample, rarity, Prior(is_expert[:, None, None], sizes[:, None, None]))[0]
    exceptional = np.log(EXCEPTIONS) + _fit(sample, rarity, EXCEPTION)[0]
    evidence = np.logaddexp(usual, exceptional).sum(axis=1)
    odds = np.where(is_expert, expert_odds + 1e-300, sizes / SIZES.mean())
    chances = softmax(evidence + np.log(odds))
    likely = np.flatnonzero(chances > 1e-2)
    return [(chances[k] / chances[likely].sum(), Prior(is_expert[k], sizes[k])) for k in likely]


def _moments(measured: Measurements, rarity: Floats, prior: Prior) -> tuple[Floats, Floats]:
    """Return each state's log likelihood under one prior, and what is averaged over priors.

    That is [4, S, A]: how far a score moves, the expected square of that, trust and pooling.
    """
    likelihoods, surprises, variances, precisions = _fit(measured, rarity, prior)
    trust = variances * precisions
    shifts, pooling = (trust - 1) * surprises, ratio(precisions, _sums(precisions)[:, None])
    return likelihoods, np.array([shifts, shifts**2 + (1 - trust) * variances, trust, pooling])


def _fit(
    measured: Measurements, rarity: Floats, prior: Prior
) -> tuple[Floats, Floats, Floats, Floats]:
    """Fit each state's level. Return the log likelihoods, and how far scores exceed expectation.

    The last two are the variances of the advantages, and the precisions of the scores.
    """
    expected = np.where(prior.is_expert, -prior.size * rarity, measured.known)
    variances = prior.size**2 * np.where(prior.is_expert, (rarity / 2) ** 2, 1)
    precisions, surprises = 1 / (variances + measured.errors), measured.scores - expected
    total = _sums(precisions) + 1e-200
    surprises -= (_sums(precisions * surprises) / total)[..., None]
    terms = np.log(precisions + (precisions == 0)) - precisions * surprises**2
    return (_sums(terms) - np.log(total)) / 2, surprises, variances, precisions


def _sums(per_action: Floats) -> Floats:
    return np.einsum("...a->...", per_action)  # Over a short axis, it is far quicker than `sum`.

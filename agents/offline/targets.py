"""What a log measures of each choice's value, the mean of r + discount * v(s'), and how well.

Scores are in units of their state's own spread of targets, so that all states can share one
estimate of the noise, and one prior. Tables are [S, A, B], and what a state has one of is [S].
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Bools, Floats
from ssbrl.data.counts import Counts

NOISE_PRIOR = 10  # the tries' worth of weight that the log's noise has, against a choice's own


class Measurements(NamedTuple):
    """Tables of one shape, whose first axis is the state."""

    scores: Floats
    errors: Floats  # the scores' variances; infinite for a choice that was never made
    known: Floats  # what is expected of each score, before its own noisy record is read

    def flat(self) -> "Measurements":
        """Return them with one row for each state."""
        return Measurements(*(each.reshape(len(each), -1) for each in self))


class Targets(NamedTuple):
    """A choice's mean target is its state's centre + scale * score."""

    means: Floats  # 0 for a choice that was never made
    centre: Floats
    scale: Floats
    measured: Measurements
    noise_share: float  # of the variance of a state's targets, the part that repeats show too


def targets_of(counts: Counts, onward: Floats, untried: Bools) -> Targets:
    """Measure the choices, given the discounted value after each edge [e].

    untried: the choices that may be played though the log lacks them.
    """
    owners, tries, visits = counts.owners, counts.effective_tries, counts.visits.clip(min=1)
    per_edge = counts.edge_rewards + onward
    means = np.bincount(counts.edge_choices, counts.edge_chances * per_edge)
    squares = counts.edge_counts * (per_edge - means[counts.edge_choices]) ** 2
    noises = np.bincount(counts.edge_choices, squares + counts.edge_scatter) / counts.tries

    centre = _state_means(counts, means)
    differences, choices = means - centre[owners], _choices(counts)
    unbiased = 1 - ratio(_state_means(counts, 1 / tries), choices)
    spread = ratio(_state_means(counts, differences**2 + noises), unbiased)
    rounding = (1e-10 * np.abs(per_edge).max()) ** 2 + 1e-200
    is_telling = ((spread > rounding) & (choices > 1))[owners]
    # A log with no repeats is taken at its word.
    share = ratio(is_telling @ ratio(noises, spread[owners]), is_telling @ (1 - 1 / tries))

    # A state whose choices were not all tried may hold more than it has shown.
    usual = spread.sum() / max(np.count_nonzero(counts.visits > 1), 1)
    spread += untried.any(axis=(1, 2)) * (usual - spread) / visits + rounding
    expected = _of_untried(counts, counts.rewards) + _of_untried(counts, means - counts.rewards)
    known = counts.table(_known_rewards(counts)) + untried * expected[:, None, None]

    # A choice has its share of noise, unless its own tries show far less, or none ever had so much.
    shared, noisiest = share * spread[owners], ratio(tries * noises, tries - 1).max()
    own = (tries * noises + NOISE_PRIOR * shared) / (tries - 1 + NOISE_PRIOR)
    # The value of the state that follows is itself a mean, over its visits.
    inherited = counts.onward.power(2) @ (min(share * usual, noisiest) / visits)
    errors = (np.minimum(2 * own, shared).clip(max=noisiest) / tries + inherited) / spread[owners]
    errors = np.where(counts.table(tries) > 0, counts.table(errors) + 1e-12, np.inf)
    scale = np.sqrt(spread)
    scores = counts.table(differences / scale[owners])
    measured = Measurements(scores, errors, known / scale[:, None, None])
    return Targets(counts.table(means), centre, scale, measured, float(share))


def ratio(above: Floats, below: Floats) -> Floats:
    """Return above / below, or 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _known_rewards(counts: Counts) -> Floats:
    """Return by how much each choice [m] outpays its state's others, on steps that go on.

    That is known better than what follows it, as far as repeats pay the same.
    """
    going_on = counts.edge_counts * (counts.successors < len(counts.states))
    tries = np.bincount(counts.edge_choices, going_on)
    means = ratio(np.bincount(counts.edge_choices, going_on * counts.edge_rewards), tries)
    usual = ratio(_state_means(counts, means), _state_means(counts, tries > 0))
    differences = (means - usual[counts.owners]) * (tries > 0)
    squares = going_on @ (counts.edge_rewards - means[counts.edge_choices]) ** 2
    squares += counts.edge_scatter @ (going_on > 0)
    noise = ratio(squares, (tries - 1).clip(min=0).sum())
    variance = ratio(squares + tries @ differences**2, tries.sum())
    return differences * max(1 - float(ratio(noise, variance)), 0.0)


def _of_untried(counts: Counts, per_choice: Floats) -> Floats:
    """Return by how much an untried choice is expected to exceed its state's others, [S].

    It is like them as far as states differ, and otherwise like any choice.
    """
    usual, choices = _state_means(counts, per_choice), _choices(counts)
    squares = np.sum((per_choice - usual[counts.owners]) ** 2)
    within = ratio(squares, (choices - 1).clip(min=0).sum())
    between = max(per_choice.var() - within, 0.0)
    return (per_choice.mean() - usual) * ratio(within, within + choices * between)


def _state_means(counts: Counts, per_choice: Floats) -> Floats:
    return ratio(np.bincount(counts.owners, per_choice, len(counts.states)), _choices(counts))


def _choices(counts: Counts) -> Floats:
    return np.bincount(counts.owners, minlength=len(counts.states)).astype(float)

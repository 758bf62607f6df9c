"""What a log measures of each row's value, the mean of r + discount * v(s'), and how well.

Tables are [S, A, B], or [S, 1, 1] for what a state has one of.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.agents.model_based.edges import Edges, ratio
from ssbrl.aliases import Floats

# How many samples' worth of weight is given to: any one row, within its state; any one state's
# spread, among all; the other states' spread; their noise; and a state's noise, for one row's.
ROW_WEIGHT, STATE_WEIGHT, SPREAD_PRIOR, NOISE_PRIOR, ROW_NOISE_PRIOR = 10, 5, 3, 4, 8
STEADY_REWARDS = 0.1  # Rewards are known if repeats vary by less than this share of their variance.
# A prior variance that is several times a state's or a row's own fades by a factor of e with this
# many samples. One catastrophe must not make everything look noisy.
STATE_FADING, ROW_FADING = 6, 20
MAX_ONWARD_ERROR = 2.0


class Targets(NamedTuple):
    """A row's mean target is centre + scale * score."""

    means: Floats  # 0 for a row that was never logged
    centre: Floats
    scale: Floats
    scores: Floats
    errors: Floats  # the scores' variances; infinite for a row that was never logged
    known: Floats  # the part of each score that is a known reward
    known_centre: Floats  # and of the centre
    noise: Floats  # the variance of one target
    noise_share: float  # of the states' spread


class TargetEstimator:
    """Measures the rows of one log, under any values of their successors.

    caution: from 0 to 1, how far a row is doubted for leading to states that are little known.
    """

    def __init__(self, edges: Edges, caution: float) -> None:
        self.edges, self.noise_share = edges, 0.5
        self.repeats = (edges.tries - 1).clip(min=0)
        self.weights = _capped(edges.tries, ROW_WEIGHT)
        self.weights /= per_state(self.weights)
        self.ending = per_state(edges.table(edges.counts * edges.ends)) / per_state(edges.tries)
        self.known_rewards = _known_rewards(edges)
        # A successor's error matters only so far as the state's other rows do not share it.
        columns = edges.successors.max() + 1
        _, alike = np.unique(edges.owners * columns + edges.successors, return_inverse=True)
        others = (edges.tries > 0).sum(axis=(1, 2))[edges.owners] - 1
        shared = ratio(np.bincount(alike, edges.chances)[alike] - edges.chances, others)
        self.exposure = caution * (edges.chances - shared).clip(min=0) ** 2

    def __call__(self, onward: Floats, onward_variances: Floats) -> Targets:
        """Return the targets, given the discounted value after each edge, and its variance."""
        edges, weights, repeats = self.edges, self.weights, self.repeats
        is_logged, targets = edges.tries > 0, edges.rewards + onward
        means = edges.table(edges.chances * targets)
        deviations = targets - means.ravel()[edges.rows]
        scatter = edges.table(edges.counts * deviations**2 + edges.scatter)
        centre, noises = per_state(weights * means), ratio(scatter, repeats)
        differences = (means - centre) * is_logged
        rounding = (1e-12 * np.abs(targets).max()) ** 2 + 1e-200

        # Repeats of a row are new samples of the state's spread only so far as they are noisy.
        overlap = per_state(weights**2 / (1 + repeats * self.noise_share))
        freedom = np.where(overlap < 1 - 1e-9, 1 / overlap - 1, 0.0)
        spread = per_state(weights * (differences**2 + ratio(scatter, edges.tries)))
        spread = ratio(spread, overlap * freedom)
        telling = _capped(repeats, ROW_WEIGHT)
        shares, total = noises / (spread + rounding), (telling * (spread > rounding)).sum()
        self.noise_share = float(ratio((telling * shares * (spread > rounding)).sum(), total))

        # Far from a rare prize, values are tiny. The other states' spread must not drown them.
        room = (centre - means[is_logged].min()) ** 2
        usual = np.minimum(self._pooled(spread, _capped(freedom, STATE_WEIGHT)), room)
        usual = _faded_prior(usual, 4 * spread, freedom / STATE_FADING)
        spread = (freedom * spread + SPREAD_PRIOR * usual) / (freedom + SPREAD_PRIOR) + rounding
        usual = _faded_prior(
            np.minimum(self._pooled(noises, telling), room), 4 * spread, freedom / STATE_FADING
        )
        usual = (self.noise_share * spread + usual) / 2
        noise = per_state(telling * noises) + NOISE_PRIOR * usual
        noise /= per_state(telling) + NOISE_PRIOR
        # A row that looks steadier than its state may only have been lucky.
        own = (scatter + ROW_NOISE_PRIOR * noise) / (repeats + ROW_NOISE_PRIOR)
        own = np.maximum(own, _faded_prior(noise, 2 * own, repeats / ROW_FADING))
        inherited = edges.table(self.exposure * onward_variances) / spread
        errors = ratio(own, edges.tries) / spread + inherited.clip(max=MAX_ONWARD_ERROR)

        scale, known_centre = np.sqrt(spread), per_state(weights * self.known_rewards)
        return Targets(
            means,
            centre,
            scale,
            differences / scale,
            np.where(is_logged, errors, np.inf),
            (self.known_rewards - known_centre) / scale,
            known_centre,
            noise,
            self.noise_share,
        )

    def _pooled(self, variances: Floats, weights: Floats) -> Floats:
        """Return the mean over like states: those that end play differ from those that do not."""
        sums, weights = per_state(weights * variances), per_state(weights)
        overall = ratio(sums.sum(), weights.sum())
        ending, going_on = (
            kind * ((kind * sums).sum() + overall) / ((kind * weights).sum() + 1)
            for kind in (self.ending, 1 - self.ending)
        )
        return ending + going_on


def per_state(table: Floats) -> Floats:
    """Return each state's sum, [S, 1, 1]."""
    return np.einsum("sab->s", table)[:, None, None]


def _faded_prior(usual: Floats, credible: Floats, evidence: Floats) -> Floats:
    """Return a prior variance, of which any part above the credible fades with evidence."""
    near = np.minimum(usual, credible)
    return near + (usual - near) * np.exp(-evidence)


def _capped(counts: Floats, most: float) -> Floats:
    return counts / (1 + counts / most)


def _known_rewards(edges: Edges) -> Floats:
    """Return what each row pays where play goes on, if the log shows no noise in that; else 0."""
    counts = edges.counts * ~edges.ends
    tries = edges.table(counts)
    means = ratio(edges.table(counts * edges.rewards), tries)
    deviations = edges.rewards - means.ravel()[edges.rows]
    scatter = counts @ deviations**2 + edges.scatter[~edges.ends].sum()
    # A log with no repeats at all is taken at its word.
    repeats = (tries - 1).clip(min=0).sum() + (tries.any() and edges.tries.max() == 1)
    if not repeats or not scatter < repeats * STEADY_REWARDS * means[tries > 0].var():
        return np.zeros(edges.shape)
    # An unlogged row is expected to pay like its state's others, as far as those pay alike.
    logged, overall = (tries > 0).sum(axis=(1, 2), keepdims=True), means[tries > 0].mean()
    own = ratio(per_state(means), logged)
    within = ratio(((means - own)[tries > 0] ** 2).sum(), (logged - 1).clip(min=0).sum())
    between = max(means[tries > 0].var() - within, 0.0)
    trust = ratio(logged * between, logged * between + within)
    return np.where(tries > 0, means, overall + trust * (own - overall))

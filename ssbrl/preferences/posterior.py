"""What noisy verdicts say about a preference between labels, and which pairs to ask about next.

The model is phi[i, j] = skill[i] - skill[j] + interaction[i, j], all Gaussian. The verdicts choose
the two variances, by marginal likelihood, and so how far skills stand in for a pair's own results.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from ssbrl.aliases import Floats, Ints

SKILL_SCALES = (0.05, 0.12, 0.25, 0.4)
INTERACTION_SCALES = (0.08, 0.13, 0.2, 0.3, 0.45, 0.65)
# Where the verdicts are too few to choose, the scales stay near these.
USUAL_SCALES = (0.3, 0.25)
MOST_FROM_SKILL = 0.9
PRIOR_COUNT = 8


class Results(NamedTuple):
    """Comparisons so far, as [labels, labels]."""

    wins: Floats  # of the row over the column
    ties: Floats  # symmetric

    @classmethod
    def of(
        cls, labels: int, left: Ints, right: Ints, signs: Ints, counts: Floats | None = None
    ) -> Self:
        """Return the totals of verdicts [n], whose signs are positive where the left won."""
        cells = ((signs + 1) * labels + left) * labels + right
        totals = np.bincount(cells.astype(int), counts, 3 * labels**2).astype(float)
        lost, tied, won = totals.reshape(3, labels, labels)
        return cls(won + lost.T, tied + tied.T)

    @classmethod
    def counted(cls, wins: Floats, ties: Floats) -> Self:
        """Return results that are sure to be whole counts, less those of a label against itself."""
        apart = 1 - np.eye(len(wins))
        results = cls(wins * apart, ties * apart)
        if np.any(np.array(results) % 1):
            raise ValueError(
                'The margin "shrunk" needs whole counts of comparisons, but these have fractions. '
                'For win rates, use the margin "rate".'
            )
        return results

    @property
    def counts(self) -> Floats:
        """How often each pair has met."""
        return self.wins + self.wins.T + self.ties


class PairPosterior:
    """The posterior over preference matrices.

    scales: the prior's deviations of skills and of interactions; by default the likeliest.
    """

    def __init__(self, results: Results, *, scales: tuple[float, float] | None = None) -> None:
        self._counts = counts = results.counts
        self._rates = (results.wins - results.wins.T) / np.where(counts > 0, counts, 1)
        # A verdict's variance in each pair is drawn towards that in all, and that to a coin's.
        scatter = results.wins + results.wins.T - counts * self._rates**2
        repeats = (counts - 1).clip(min=0)
        pooled = (scatter.sum() / 2 + PRIOR_COUNT) / (repeats.sum() / 2 + PRIOR_COUNT)
        self._noise = (scatter + PRIOR_COUNT * pooled) / (repeats + PRIOR_COUNT)
        options = list(product(SKILL_SCALES, INTERACTION_SCALES))
        self.scales = scales or max(options, key=self._fit)
        self._fit(self.scales)
        self._own_share = counts / (counts + self._noise / self.scales[1] ** 2)

    def mean(self) -> Floats:
        """Return [labels, labels]: the estimated preference."""
        return self._given(self._skills)

    def draw(self, rng: np.random.Generator, spread: float) -> Floats:
        """Return [labels, labels]: a plausible preference, with its error scaled by `spread`."""
        size = len(self._skills)
        errors = linalg.solve_triangular(self._factor.T, rng.normal(size=size), check_finite=False)
        noise = rng.normal(size=(size, size))
        interactions = self.scales[1] * np.sqrt((1 - self._own_share) / 2) * (noise - noise.T)
        return self._given(self._skills + spread * errors) + spread * interactions

    def _given(self, skills: Floats) -> Floats:
        from_skill = (skills[:, None] - skills).clip(-MOST_FROM_SKILL, MOST_FROM_SKILL)
        return from_skill + self._own_share * (self._rates - from_skill)

    def _fit(self, scales: tuple[float, float]) -> float:
        """Fit the skills, and return the log posterior of the scales, up to a constant."""
        skill, interaction = scales
        variances = self._counts * interaction**2 + self._noise
        weights = self._counts / variances
        scores = (weights * self._rates).sum(axis=1)
        self._factor = np.linalg.cholesky(np.diag(weights.sum(axis=1) + skill**-2) - weights)
        self._skills = linalg.cho_solve((self._factor, True), scores, check_finite=False)
        # Each pair stands on both sides of the diagonal.
        misfit = (weights * self._rates**2 + np.log(variances)).sum() / 2 - scores @ self._skills
        complexity = np.log(skill * self._factor.diagonal()).sum()
        return -misfit / 2 - complexity - (np.log(np.divide(scales, USUAL_SCALES)) ** 2).sum()


class Search:
    """Thompson sampling: the equilibrium of one plausible preference meets those of earlier ones.

    solve: from a preference to its equilibrium's [outcomes], or [starts, outcomes].
    places: [outcomes], the position of each among the labels.
    """

    def __init__(
        self, solve: Callable[[Floats], Floats], places: Ints, rng: np.random.Generator
    ) -> None:
        self._solve, self._places, self._rng = solve, places, rng
        self._rivals: Floats | None = None
        self._scales: tuple[float, float] | None = None
        self._refit_at, self._spread = 0.0, 1.0

    def next_pairs(self, results: Results, most: int) -> list[tuple[int, int]]:
        """Return a few pairs of labels to ask about, or none if no verdict could matter."""
        counts = results.counts
        asked = counts.sum() / 2
        if asked >= self._refit_at:
            self._scales, self._refit_at = None, 1.2 * asked + 20
        posterior = PairPosterior(results, scales=self._scales)
        self._scales = posterior.scales
        weights = self._contest(posterior)
        return most_useful(weights, counts, min(most, 4 + int(asked) // 200))

    def _contest(self, posterior: PairPosterior) -> Floats:
        """Return [labels, labels]: how often the row meets the column between two equilibria."""
        among = np.ix_(self._places, self._places)
        weights = np.zeros_like(posterior.mean())
        self._spread = max(self._spread / 1.5, 1.0)
        for _ in range(40):
            drawn = np.atleast_2d(self._solve(posterior.draw(self._rng, self._spread)[among]))
            rivals = drawn if self._rivals is None else self._rivals
            self._rivals = rivals + (drawn - rivals) / 10
            weights[among] = drawn.T @ (rivals / rivals.sum(axis=1, keepdims=True).clip(min=1e-300))
            np.fill_diagonal(weights, 0)
            if weights.sum() > 0.05 * drawn.sum():
                break
            # One label always wins. Wilder draws find those that come nearest to it.
            self._spread = min(self._spread * 1.3, 1e3)
        return weights


def most_useful(weights: Floats, counts: Floats, most: int) -> list[tuple[int, int]]:
    """Return pairs, some repeated, that bring the counts into proportion with the weights.

    That makes the variance of a weighted sum of the pairs' margins least.
    """
    left, right = np.nonzero(np.triu(weights + weights.T, 1))
    worth, known = weights[left, right] + weights[right, left], counts[left, right] + 1
    pairs = []
    for _ in range(most if len(left) else 0):
        best = (worth / known).argmax()
        known[best] += 1
        pairs.append((int(left[best]), int(right[best])))
    return pairs

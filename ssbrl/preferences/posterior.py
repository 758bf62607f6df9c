"""What noisy verdicts say about a preference between labels.

The model is phi[i, j] = skill[i] - skill[j] + interaction[i, j], all Gaussian. The verdicts choose
the two variances, by marginal likelihood, and so how far skills stand in for a pair's own results.
"""

from itertools import product

import numpy as np

from ssbrl.aliases import Floats
from ssbrl.readers.results import Results

SKILL_SCALES = (0.05, 0.12, 0.25, 0.4)
INTERACTION_SCALES = (0.08, 0.13, 0.2, 0.3, 0.45, 0.65)
# Where the verdicts are too few to choose, the scales stay near these.
USUAL_SCALES = (0.3, 0.25)
MOST_FROM_SKILL = 0.9
PRIOR_COUNT = 8


class PairPosterior:
    """The posterior over preference matrices.

    scales: the prior's deviations of skills and of interactions; by default the likeliest.
    """

    def __init__(self, results: Results, *, scales: tuple[float, float] | None = None) -> None:
        self._counts = counts = results.counts
        self._rates = results.rates
        # A verdict's variance in each pair is drawn towards that in all, and that to a coin's.
        scatter = results.wins + results.wins.T - counts * self._rates**2
        repeats = (counts - 1).clip(min=0)
        pooled = (scatter.sum() / 2 + PRIOR_COUNT) / (repeats.sum() / 2 + PRIOR_COUNT)
        self._noise = (scatter + PRIOR_COUNT * pooled) / (repeats + PRIOR_COUNT)
        options = list(product(SKILL_SCALES, INTERACTION_SCALES))
        self.scales = scales or max(options, key=lambda each: self._fit(each) + _log_prior(each))
        self.log_likelihood = self._fit(self.scales)
        self._own_share = counts / (counts + self._noise / self.scales[1] ** 2)

    def mean(self) -> Floats:
        """Return [labels, labels]: the estimated preference."""
        return self._given(self._skills)

    def draw(self, rng: np.random.Generator, spread: float) -> Floats:
        """Return [labels, labels]: a plausible preference, with its error scaled by `spread`."""
        from scipy import linalg

        size = len(self._skills)
        errors = linalg.solve_triangular(self._factor.T, rng.normal(size=size), check_finite=False)
        noise = rng.normal(size=(size, size))
        interactions = self.scales[1] * np.sqrt((1 - self._own_share) / 2) * (noise - noise.T)
        return self._given(self._skills + spread * errors) + spread * interactions

    def _given(self, skills: Floats) -> Floats:
        from_skill = (skills[:, None] - skills).clip(-MOST_FROM_SKILL, MOST_FROM_SKILL)
        return from_skill + self._own_share * (self._rates - from_skill)

    def _fit(self, scales: tuple[float, float]) -> float:
        """Fit the skills, and return the log likelihood of the scales, up to a constant."""
        from scipy import linalg

        skill, interaction = scales
        variances = self._counts * interaction**2 + self._noise
        weights = self._counts / variances
        scores = (weights * self._rates).sum(axis=1)
        self._factor = np.linalg.cholesky(np.diag(weights.sum(axis=1) + skill**-2) - weights)
        self._skills = linalg.cho_solve((self._factor, True), scores, check_finite=False)
        # Each pair stands on both sides of the diagonal.
        misfit = (weights * self._rates**2 + np.log(variances)).sum() / 2 - scores @ self._skills
        complexity = np.log(skill * self._factor.diagonal()).sum()
        return -misfit / 2 - complexity


def _log_prior(scales: tuple[float, float]) -> float:
    return -(np.log(np.divide(scales, USUAL_SCALES)) ** 2).sum()

"""Which pairs of labels to put to a judge next."""

from collections.abc import Callable

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.preferences.posterior import PairPosterior
from ssbrl.readers.results import Results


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

    def next_pairs(self, results: Results, counts: Floats, most: int) -> list[tuple[int, int]]:
        """Return a few pairs of labels to ask about, or none if no verdict could matter.

        counts: [labels, labels], how often each pair has been asked about, answered or not.
        """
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

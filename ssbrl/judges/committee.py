"""Margins between vectors of features, learnt from verdicts by a committee of small networks.

A member learns the chance f(x, y) that x wins, from each verdict in both orders. Its margin is
f(x, y) - f(y, x), which changes sign when x and y change places, and can hold cycles. Each member
leaves out a fold of the verdicts, so they disagree where verdicts are lacking: query by committee
(Seung, Opper and Sompolinsky, 1992).
"""

import warnings
from typing import Any

import numpy as np

from ssbrl.aliases import Floats, Ints

MEMBERS, HIDDEN, PENALTY, ITERATIONS = 5, 20, 1.5, 60
WIDEST_SPREAD = 1.5  # the inputs' standard deviation in any direction, at most


class Committee:
    """Fitted afresh, so that it depends on the verdicts alone.

    left, right: [verdicts, features].
    signs: [verdicts], positive where the left won.
    """

    def __init__(self, left: Floats, right: Floats, signs: Ints) -> None:
        self._verdicts = len(signs)
        if self._verdicts:
            both = np.vstack([left, right])
            self._centre = np.median(both, axis=0)
            distances = np.abs(both - self._centre)
            usual = np.quantile(distances, 0.75, axis=0)
            usual = np.where(usual > 0, usual, distances.max(axis=0))
            self._scale = np.where(usual > 0, usual, np.inf)
            # Features that move together would otherwise count once for each of them.
            widest = np.linalg.norm(self._scaled(both), 2) / len(both) ** 0.5
            self._gain = WIDEST_SPREAD / max(widest, WIDEST_SPREAD)
            inputs = self._inputs(left, right)
            self._members = [_member(number, inputs, signs) for number in range(MEMBERS)]

    def margins(self, left: Floats, right: Floats) -> Floats:
        """Return [n]: the members' mean margin for each pair of [n, features]."""
        return self._predictions(left, right).mean(axis=0)

    def most_disputed(
        self, left: Floats, right: Floats, most: int, rng: np.random.Generator
    ) -> Ints:
        """Return the positions of some pairs to ask about before fitting again.

        They are drawn by how far the members disagree: the very top would be much alike.
        """
        spread = self._predictions(left, right).var(axis=0)
        spread += spread.mean() + 1e-9
        order = np.argsort(rng.exponential(size=len(left)) / spread)
        return order[: min(most, 32 + self._verdicts // 2)]

    def _predictions(self, left: Floats, right: Floats) -> Floats:
        """Return [members, n]."""
        if not self._verdicts:
            return np.zeros((MEMBERS, len(left)))
        inputs = np.concatenate(self._inputs(left, right))
        chances = np.array([member.predict_proba(inputs)[:, 1] for member in self._members])
        return np.subtract(*np.hsplit(chances, 2))

    def _scaled(self, features: Floats) -> Floats:
        """Return features on one scale, which is logarithmic far from the centre."""
        return 2 * np.arcsinh((features - self._centre) / (2 * self._scale))

    def _inputs(self, left: Floats, right: Floats) -> Floats:
        """Return [2, n, 2 * features]: each pair's difference and mean, in both orders."""
        x, y = self._gain * self._scaled(left), self._gain * self._scaled(right)
        return np.array([np.hstack([difference, (x + y) / 2]) for difference in (x - y, y - x)])


def _member(number: int, inputs: Floats, signs: Ints) -> Any:
    """Return a network for the chance that the first of a pair wins."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    is_seen = (np.arange(len(signs)) % MEMBERS != number) | (len(signs) < MEMBERS)
    rows, verdicts = np.concatenate(inputs[:, is_seen]), np.append(signs[is_seen], -signs[is_seen])
    # A tie is half a win and half a loss.
    is_tie = verdicts == 0
    rows, won = np.vstack([rows, rows[is_tie]]), np.append(verdicts > 0, is_tie[is_tie])
    network = MLPClassifier(
        HIDDEN, solver="lbfgs", alpha=PENALTY, max_iter=ITERATIONS, random_state=number
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return network.fit(rows, won)

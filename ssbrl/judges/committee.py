"""Margins between vectors of features, learnt from verdicts by a committee of small networks.

With d = x - y and s = x + y, a member's margin is tanh of

    w . d + v . (tanh(A d + B s + b) - tanh(-A d + B s + b)),

which changes sign when x and y change places (Rigutini et al., 2011). The first term ranks, and the
second can hold cycles. Each member holds out a fold of the verdicts, to tell it when to stop.
"""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints

MEMBERS, HIDDEN = 5, 20
STEPS, STEPS_PER_CHECK, BATCH = 500, 20, 128
LEARNING_RATE, PENALTY = 0.07, 0.8
WIDEST_SPREAD = 1.5  # the inputs' standard deviation in any direction, at most
_PAIRS_AT_ONCE = 2_048


class Parameters(NamedTuple):
    """Each has the members along its first axis."""

    linear: Floats  # w: [features, 1]
    odd: Floats  # A: [features, hidden]
    even: Floats  # B above b: [features + 1, hidden]
    output: Floats  # v: [hidden, 1]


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
            self._weights = _trained(*self._inputs(left, right), signs.astype(np.float32)[:, None])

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
        predictions = np.zeros((MEMBERS, len(left)))
        for start in range(0, len(left) if self._verdicts else 0, _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            scores, _, _ = _forward(self._weights, *self._inputs(left[part], right[part]))
            predictions[:, part] = np.tanh(scores[..., 0])
        return predictions

    def _scaled(self, features: Floats) -> Floats:
        """Return features on one scale, which is logarithmic far from the centre."""
        return 2 * np.arcsinh((features - self._centre) / (2 * self._scale))

    def _inputs(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        x, y = self._gain * self._scaled(left), self._gain * self._scaled(right)
        sums = np.column_stack([(x + y) / 2, np.ones(len(x))])
        return (x - y).astype(np.float32), sums.astype(np.float32)


def _forward(
    weights: Parameters, differences: Floats, sums: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the scores [members, n, 1], and the hidden units for each order of the pair."""
    odd, even = differences @ weights.odd, sums @ weights.even
    ahead, behind = np.tanh(even + odd), np.tanh(even - odd)
    return differences @ weights.linear + (ahead - behind) @ weights.output, ahead, behind


def _gradient(weights: Parameters, differences: Floats, sums: Floats, signs: Floats) -> Parameters:
    """Return the gradient of the mean of `_losses` over a batch [members, n, ...]."""
    scores, ahead, behind = _forward(weights, differences, sums)
    errors = (np.tanh(scores) - signs) / signs.shape[1]
    back = errors * weights.output.mT
    slope_ahead, slope_behind = back * (1 - ahead**2), back * (1 - behind**2)
    return Parameters(
        differences.mT @ errors,
        differences.mT @ (slope_ahead + slope_behind),
        sums.mT @ (slope_ahead - slope_behind),
        (ahead - behind).mT @ errors,
    )


def _losses(scores: Floats, signs: Floats) -> Floats:
    """Return the logistic loss, which is least where tanh(score) is the mean verdict."""
    return np.logaddexp(scores, -scores) - signs * scores


def _trained(differences: Floats, sums: Floats, signs: Floats) -> Parameters:
    """Return each member's weights from the step of Adam at which its held-out loss was least."""
    rng, (verdicts, width) = np.random.default_rng(0), differences.shape
    # With too few to hold any out, each member sees them all.
    folds = np.resize(rng.permutation(verdicts), (MEMBERS, -(-verdicts // MEMBERS)))
    seen = np.array([np.delete(folds, member, axis=0).ravel() for member in range(MEMBERS)])
    shapes = [(width, 1), (width, HIDDEN), (width + 1, HIDDEN), (HIDDEN, 1)]
    sizes = [0.0, 0.5 / width**0.5, 0.5 / width**0.5, 0.0]
    weights = Parameters(
        *(
            rng.normal(0, size, (MEMBERS, *shape)).astype(np.float32)
            for size, shape in zip(sizes, shapes, strict=True)
        )
    )
    best, means, squares = (Parameters(*map(np.zeros_like, weights)) for _ in range(3))
    least = np.full(MEMBERS, np.inf)
    rates = LEARNING_RATE / np.array([width, width, width, 1.0]) ** 0.5
    for step in range(1, STEPS + 1):
        batch = seen[:, rng.integers(seen.shape[1], size=BATCH)]
        gradient = _gradient(weights, differences[batch], sums[batch], signs[batch])
        for value, slope, mean, square, rate in zip(
            weights, gradient, means, squares, rates.tolist(), strict=True
        ):
            slope += PENALTY / verdicts * value
            mean += 0.1 * (slope - mean)
            square += max(0.01, 1 / step) * (slope**2 - square)
            value -= rate * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-8)
        if step % STEPS_PER_CHECK == 0:
            scores, _, _ = _forward(weights, differences[folds], sums[folds])
            losses = _losses(scores, signs[folds]).mean(axis=(1, 2))
            for kept, value in zip(best, weights, strict=True):
                kept[losses < least] = value[losses < least]
            least = np.minimum(least, losses)
    return best

"""FittedQ's Q-function, which leaves out what all the actions at a point have in common.

Its terms are an effect of each of the first player's A actions; in a game, of each of the second's
B; and where they move at once, of each of the A x B pairs. A pair's payoff is the sum of its three
terms, so each row also teaches the pairs that share an action with it. To a player, an action that
the logger takes with chance p is worth

    effect + imitation x log p - noise / sqrt(1 + rows x p).

The last term is about a standard error, so this is a lower confidence bound (Rashidinejad et al.
2021). It keeps a small log's policy near the logger, and fades as the log grows. An action is
unsupported where p is below its chance under uniform play, divided by the root of the rows. It is
then taken only if nothing else is legal.

Where the players move at once, a minimax mix leans on whichever pairs were lucky. So the policy is
the mean of the mixes for several plausible games, in which each pair is off by its standard error.
"""

import numpy as np

from ssbrl.aliases import Bools, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.q_functions import Games, QFunction, Seats
from ssbrl.regression import Predictor, Propensities

HEDGES = 8  # plausible games
SIGNS = (1, -1)  # of each player's payoff


class Advantages(QFunction):
    """The payoffs above.

    effects: gives the terms. None makes every payoff zero.
    loggers, imitation: each logged player's chances, and how much their logarithms count.
    rows, noise: the length of the log, and the spread of what the fit left unexplained.
    has_pairs: whether the players move at once.
    """

    def __init__(
        self,
        observation_space: Space,
        seats: Seats,
        effects: Predictor | None = None,
        loggers: list[Propensities] | None = None,
        imitation: Floats | None = None,
        rows: int = 0,
        noise: float = 0.0,
        has_pairs: bool = False,
    ) -> None:
        super().__init__(observation_space, seats)
        self._effects, self._loggers = effects, loggers or []
        self._imitation, self._rows, self._noise = imitation, rows, noise
        self._has_pairs = has_pairs

    def games(self, states: Floats) -> Games:
        payoffs, supported = self.payoffs(states)
        q = payoffs[None]
        if self._has_pairs:
            own, other = (logger(states) for logger in self._loggers)
            # Unlike a Generator's, these draws are the same under every version of NumPy.
            draws = np.random.RandomState(0).normal(size=(HEDGES // 2, 1, *self.sizes))
            q = q + np.concatenate([draws, -draws]) * self._errors(own[:, :, None] * other[:, None])
        # Unlike a mask, a penalty still ranks the actions where none that is legal is supported.
        penalty = 2 * np.ptp(q, axis=(2, 3), keepdims=True) + 1
        return Games(q - penalty * ~supported[0][:, :, None] + penalty * ~supported[1][:, None])

    def payoffs(self, points: Floats) -> tuple[Floats, list[Bools]]:
        """Return [n, A, B], and the actions that the log supports there, [n, A] and [n, B]."""
        supported = [np.ones((len(points), size), dtype=bool) for size in self.sizes]
        if self._effects is None or self._imitation is None:
            return np.zeros((len(points), *self.sizes)), supported
        terms = self._effects(points).reshape(len(points), -1)
        own, other, pairs = np.hsplit(terms, np.cumsum(self.sizes))
        for player, effects in enumerate([own, other][: len(self._loggers)]):
            chances = self._loggers[player](points)
            imitated = self._imitation[player] * log_chances(chances, self._rows)
            effects += SIGNS[player] * (imitated - self._errors(chances))
            supported[player] = chances * self.sizes[player] * np.sqrt(self._rows) >= 1
        q = own[:, :, None] + (other[:, None] if other.size else 0)
        return q + (pairs.reshape(q.shape) if pairs.size else 0), supported

    def _errors(self, chances: Floats) -> Floats:
        return self._noise / np.sqrt(1 + self._rows * chances)

    def get_settings(self) -> Tree:
        names = ("effects", "loggers", "imitation", "rows", "noise", "has_pairs")
        return super().get_settings() | {name: getattr(self, f"_{name}") for name in names}


def log_chances(chances: Floats, rows: int) -> Floats:
    """Return the logarithms of a logger's chances, as if each action had one row more."""
    return np.log(chances + 1 / rows)


def contrasts_of(taken: list[Floats], chances: list[Floats], *, has_pairs: bool) -> Floats:
    """Return each term's indicator less its chance, from those of each player's actions."""
    contrasts = [own - usual for own, usual in zip(taken, chances, strict=True)]
    if has_pairs:
        pairs = np.einsum("na,nb->nab", *taken) - np.einsum("na,nb->nab", *chances)
        contrasts.append(pairs.reshape(len(pairs), -1))
    return np.hstack(contrasts)


def offered(supported: Bools, masks: Bools | None) -> Bools:
    """Return the legal actions that are supported, or in a row that has none, all legal ones."""
    legal = np.ones_like(supported) if masks is None else masks
    both = supported & legal
    return np.where(both.any(axis=1, keepdims=True), both, legal)

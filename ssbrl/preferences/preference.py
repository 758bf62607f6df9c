"""Skew-symmetric bilinear (SSB) preferences between outcomes (Fishburn, 1984)."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import Any, Self, TypeAlias

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Floats
from ssbrl.io.archive import PathLike, Savable, Tree
from ssbrl.preferences.comparisons import MAX_OUTCOMES, read_comparisons
from ssbrl.preferences.lottery import least_norm_lottery, lottery_ranges
from ssbrl.preferences.relation import Comparator, FunctionRelation
from ssbrl.spaces import plain

Labels: TypeAlias = Iterable[Hashable] | None

MARGINS = ("rate", "count")


class Preference(Savable):
    """Which outcome beats which, and by how much. Cycles are allowed.

    matrix: [outcomes, outcomes], skew-symmetric; matrix[i, j] > 0 means that i beats j.
    labels: a name for each outcome; by default its index.
    """

    def __init__(self, matrix: Any, *, labels: Labels = None) -> None:
        phi = _square("matrix", matrix)
        excess = np.abs(phi + phi.T) > 1e-7 * np.abs(phi).max()
        if excess.any():
            i, j = checks.first_true(excess)
            raise ValueError(
                f"The preference must be skew-symmetric, but matrix[{i}, {j}] = {phi[i, j]:g} and "
                f"matrix[{j}, {i}] = {phi[j, i]:g}. For wins or win rates, use "
                "Preference.from_wins."
            )
        self.matrix: Floats = phi / 2 - phi.T / 2
        self.matrix.flags.writeable = False
        self.labels = tuple(range(len(phi)) if labels is None else map(plain, labels))
        try:
            self._positions = {label: position for position, label in enumerate(self.labels)}
        except TypeError as error:
            raise ValueError(f"labels must be hashable, like strings or tuples: {error}.") from None
        if not len(self._positions) == len(self.labels) == len(phi):
            raise ValueError(
                f"labels must give {len(phi)} distinct names, one for each outcome, but got "
                f"{checks.listing(self.labels)}."
            )

    @classmethod
    def dominance(cls, scores: Any, *, labels: Labels = None) -> Self:
        """The higher score wins, by 1 whatever the margin: be likelier to win than to lose."""
        return cls(np.sign(_differences("scores", scores)), labels=labels)

    @classmethod
    def expectation(cls, utilities: Any, *, labels: Labels = None) -> Self:
        """phi(i, j) = u_i - u_j, which is ordinary expected utility."""
        return cls(_differences("utilities", utilities), labels=labels)

    @classmethod
    def threshold(cls, values: Any, at: float, *, labels: Labels = None) -> Self:
        """Prefer the higher chance of a value of `at` or more."""
        reached = checks.finite_array("values", values, ndim=1) >= checks.number("at", at)
        return cls.expectation(reached, labels=labels)

    @classmethod
    def from_comparator(cls, compare: Comparator, labels: Iterable[Hashable]) -> Self:
        """Ask compare(x, y), positive when x wins, about every pair of labels in both orders."""
        names = list(labels)
        phi = np.zeros((_count(len(names)), len(names)))
        for i, j in combinations(range(len(names)), 2):
            phi[i, j] = FunctionRelation(compare).margin(names[i], names[j])
        return cls(phi - phi.T, labels=names)

    @classmethod
    def from_wins(
        cls, wins: Any, *, labels: Labels = None, ties: Any = None, margin: str = "rate"
    ) -> Self:
        """Build from wins[i, j], how often (or at what rate) i beat j, and symmetric ties[i, j].

        margin "rate" is (w_ij - w_ji) / (w_ij + w_ji + ties_ij), or 0 for a pair never compared.
        margin "count" is w_ij - w_ji.
        """
        checks.one_of("margin", margin, MARGINS)
        won = _counts("wins", wins)
        tied = np.zeros_like(won) if ties is None else _counts("ties", ties)
        if tied.shape != won.shape or not np.allclose(tied, tied.T):
            raise ValueError(
                f"ties must be symmetric and have the shape of wins, {won.shape}. "
                "If each tie is counted once, pass ties + ties.T."
            )
        games = won + won.T + (tied + tied.T) / 2
        divisor = np.where(games > 0, games, 1.0) if margin == "rate" else 1.0
        return cls((won - won.T) / divisor, labels=labels)

    @classmethod
    def read(cls, path: PathLike, *, margin: str = "rate") -> Self:
        """Read a CSV file of comparisons. `margin` is as in `from_wins`.

        It holds a labelled square table of wins or win rates, of the row over the column; or one
        comparison a row, in the columns left, right and winner, or winner and loser.
        """
        checks.one_of("margin", margin, MARGINS)
        found = read_comparisons(path)
        return cls.from_wins(found.wins, labels=found.labels, ties=found.ties, margin=margin)

    def __call__(self, p: Any, q: Any) -> float:
        """Return p' matrix q, which is positive when the distribution p beats q."""
        return float(
            self.checked_distribution("p", p) @ self.matrix @ self.checked_distribution("q", q)
        )

    def margins(self, first: Sequence[int], second: Sequence[int]) -> Floats:
        """Return [n]: by how much each outcome of `first` beats its partner in `second`.

        first, second: [n] positions of outcomes, as in info["outcome"].
        """
        return self.matrix[first, second]

    def odds(self, p: Any, q: Any) -> tuple[float, float, float]:
        """Return the chances that a draw from p beats, ties with and loses to a draw from q."""
        p, q = self.checked_distribution("p", p), self.checked_distribution("q", q)
        win, tie, loss = (float(p @ (np.sign(self.matrix) == sign) @ q) for sign in (1, 0, -1))
        return win, tie, loss

    def maximal_lottery(self) -> Floats:
        """Return the distribution that no other beats; among several, the one of least norm."""
        return least_norm_lottery(self.matrix)

    def lottery_ranges(self) -> Floats:
        """Return [outcomes, 2]: the least and most weight of each over all maximal lotteries."""
        return lottery_ranges(self.matrix, self.maximal_lottery())

    def index(self, label: Any) -> int:
        """Return the position of an outcome's label."""
        try:
            return self._positions[label]
        except (KeyError, TypeError):
            raise ValueError(
                f"The outcome {label!r} is not among the preference's labels: "
                f"{checks.listing(self.labels)}. Add it, or return one of those."
            ) from None

    def __len__(self) -> int:
        return len(self.labels)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Preference)
            and self.labels == other.labels
            and np.array_equal(self.matrix, other.matrix)
        )

    def __hash__(self) -> int:
        return hash(self.labels)

    def __repr__(self) -> str:
        return f"Preference({len(self)} outcomes: {checks.listing(self.labels)})"

    def checked_distribution(self, name: str, p: Any) -> Floats:
        p = checks.distributions(name, p)
        if p.shape != (len(self),):
            raise ValueError(
                f"{name} must be a distribution over {len(self)} outcomes, but has shape {p.shape}."
            )
        return p

    def get_settings(self) -> Tree:
        return {"matrix": self.matrix, "labels": self.labels}


def _count(outcomes: int) -> int:
    if not 1 <= outcomes <= MAX_OUTCOMES:
        raise ValueError(
            f"A preference takes from 1 to {MAX_OUTCOMES:,} outcomes, but got {outcomes:,}. "
            "For more, group them, or give DeepSSB a function that compares them."
        )
    return outcomes


def _square(name: str, values: Any) -> Floats:
    table = checks.finite_array(name, values, ndim=2)
    if table.shape[1] != _count(len(table)):
        raise ValueError(
            f"{name} must be square, with a row and a column for each outcome, but has shape "
            f"{table.shape}."
        )
    return table


def _counts(name: str, values: Any) -> Floats:
    table = _square(name, values)
    if (table < 0).any():
        at = checks.first_true(table < 0)
        raise ValueError(
            f"{name} cannot be negative, but {name}{list(at)} = {table[at]:g}. "
            "For margins, use Preference(matrix)."
        )
    return table


def _differences(name: str, values: Any) -> Floats:
    vector = checks.finite_array(name, values, ndim=1)
    _count(len(vector))
    return vector[:, None] - vector

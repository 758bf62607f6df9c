"""Skew-symmetric bilinear (SSB) preferences between outcomes (Fishburn, 1984)."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.io.archive import PathLike, Savable, Tree
from ssbrl.preferences.lottery import least_norm_lottery, lottery_ranges
from ssbrl.preferences.margins import default_margin, margins_of
from ssbrl.preferences.relation import Comparator, FunctionRelation, Relation, asked_both_ways
from ssbrl.readers.comparisons import read_comparisons
from ssbrl.readers.results import MAX_OUTCOMES, Results
from ssbrl.readers.roles import Titles
from ssbrl.spaces import plain

Labels: TypeAlias = Iterable[Hashable] | None


class Preference(Savable):
    """Which outcome beats which, and by how much. Cycles are allowed.

    matrix: [outcomes, outcomes], skew-symmetric; matrix[i, j] > 0 means that i beats j.
    labels: a name for each outcome; by default its index.

    >>> hands = ["rock", "scissors", "paper"]
    >>> game = ssbrl.Preference([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], labels=hands)
    >>> game([1, 0, 0], [0, 0.75, 0.25])
    0.5
    """

    # Where this is a judge's estimate, the judge's present one.
    _newest: Callable[[], "Preference"] | None = None

    def __init__(self, matrix: ArrayLike, *, labels: Labels = None) -> None:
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
        self._has_names = labels is not None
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
    def dominance(cls, scores: ArrayLike, *, labels: Labels = None) -> Self:
        """Return the preference for winning more often than losing: the higher score wins by 1.

        scores: [outcomes]; only their order counts.
        labels: a name for each outcome; by default its index.

        >>> ssbrl.Preference.dominance([0, 10, 1000])([0, 1, 0], [0.75, 0, 0.25])
        0.5
        """
        return cls(np.sign(_differences("scores", scores)), labels=labels)

    @classmethod
    def expectation(cls, utilities: ArrayLike, *, labels: Labels = None) -> Self:
        """Return the preference for the higher expected utility: matrix[i, j] = u_i - u_j.

        utilities: [outcomes].
        labels: a name for each outcome; by default its index.

        >>> ssbrl.Preference.expectation([0, 10, 1000])([0, 1, 0], [0.75, 0, 0.25])
        -240.0
        """
        return cls(_differences("utilities", utilities), labels=labels)

    @classmethod
    def threshold(cls, values: ArrayLike, at: float, *, labels: Labels = None) -> Self:
        """Return the preference for the higher chance of reaching a target.

        values: [outcomes].
        at: the least value that reaches the target.
        labels: a name for each outcome; by default its index.

        >>> ssbrl.Preference.threshold([0, 10, 1000], 10)([0, 1, 0], [0.75, 0, 0.25])
        0.75
        """
        reached = checks.finite_array("values", values, ndim=1) >= checks.number("at", at)
        return cls.expectation(reached, labels=labels)

    @classmethod
    def from_comparator(cls, compare: Comparator, labels: Iterable[Hashable]) -> Self:
        """Return the preference that a function gives, by asking it about every pair.

        compare: compare(x, y) is positive when x wins. It is asked in both orders, so that a bias
            for either position cancels.
        labels: the outcomes, as `compare` takes them.

        >>> ssbrl.Preference.from_comparator(lambda x, y: len(x) > len(y), ["a", "bb"]).matrix[1]
        array([0.5, 0. ])
        """
        names = list(labels)
        phi = np.zeros((outcome_count(len(names)), len(names)))
        for i, j in combinations(range(len(names)), 2):
            phi[i, j] = asked_both_ways(compare, names[i], names[j])
        return cls(phi - phi.T, labels=names)

    @classmethod
    def from_wins(
        cls,
        wins: ArrayLike,
        *,
        labels: Labels = None,
        ties: ArrayLike | None = None,
        margin: str = "rate",
    ) -> Self:
        """Return the preference that past results show.

        wins: [outcomes, outcomes]; how often, or at what rate, the row beat the column.
        labels: a name for each outcome; by default its index.
        ties: [outcomes, outcomes], symmetric; how often the two tied.
        margin: "rate" is (w_ij - w_ji) / (w_ij + w_ji + ties_ij), or 0 for a pair never compared.
            "count" is w_ij - w_ji. "shrunk" is the rate, drawn towards what the two labels' other
            results suggest, as far as the pair's own are few. It needs counts, not rates.

        >>> ssbrl.Preference.from_wins([[0, 3], [1, 0]]).matrix[0]
        array([0. , 0.5])
        """
        won = _counts("wins", wins)
        tied = np.zeros_like(won) if ties is None else _counts("ties", ties)
        if tied.shape != won.shape or not np.allclose(tied, tied.T):
            raise ValueError(
                f"ties must be symmetric and have the shape of wins, {won.shape}. "
                "If each tie is counted once, pass ties + ties.T."
            )
        apart = 1 - np.eye(len(won))
        results = Results(won * apart, (tied + tied.T) / 2 * apart)
        return cls(margins_of(results, margin), labels=labels)

    @classmethod
    def read(cls, path: PathLike, *, margin: str | None = None, columns: Titles = None) -> Self:
        """Return the preference that a CSV or Parquet file of comparisons shows.

        path: a labelled square table of wins or win rates, of the row over the column; or one
            comparison a row, in the columns left, right and winner; or left, right, left_score and
            right_score; or winner and loser. A column count says how often a row happened.
        margin: "rate", "count" or "shrunk", as in `from_wins`. By default it is "shrunk" where some
            pairs met seldom and the file shows that the labels differ in skill, and else "rate".
        columns: the file's own name for any of those, as in {"left": "home"}; None ignores one.

        >>> with open("games.csv", "w") as file:
        ...     print("winner,loser", "tea,coffee", "tea,water", sep="\\n", file=file)
        >>> ssbrl.Preference.read("games.csv")
        Preference(3 outcomes: 'coffee', 'tea', 'water')
        """
        found = read_comparisons(path, columns=columns)
        margin = default_margin(found) if margin is None else margin
        return cls(margins_of(found.results, margin), labels=found.labels)

    def __call__(self, p: ArrayLike, q: ArrayLike) -> float:
        """Return p' matrix q, which is positive when p beats q.

        p, q: [outcomes], distributions.
        """
        p, q = self.checked_distribution("p", p), self.checked_distribution("q", q)
        return float(p @ self.matrix @ q)

    def margins(self, first: Sequence[int], second: Sequence[int]) -> Floats:
        """Return [n]: by how much each outcome of `first` beats its partner in `second`.

        first, second: [n] positions of outcomes, as in info["outcome"].
        """
        return self.matrix[first, second]

    def odds(self, p: ArrayLike, q: ArrayLike) -> tuple[float, float, float]:
        """Return the chances that a draw from p beats, ties with and loses to a draw from q.

        p, q: [outcomes], distributions.

        >>> ssbrl.Preference.dominance([1, 2, 3]).odds([0, 1, 0], [0.5, 0.25, 0.25])
        (0.5, 0.25, 0.25)
        """
        p, q = self.checked_distribution("p", p), self.checked_distribution("q", q)
        win, tie, loss = (float(p @ (np.sign(self.matrix) == sign) @ q) for sign in (1, 0, -1))
        return win, tie, loss

    def maximal_lottery(self) -> Floats:
        """Return [outcomes]: the distribution that no other beats; of several, the most even.

        >>> ssbrl.Preference([[0, 1, -1], [-1, 0, 2], [1, -2, 0]]).maximal_lottery().round(2)
        array([0.5 , 0.25, 0.25])
        """
        return least_norm_lottery(self.matrix)

    def lottery_ranges(self) -> Floats:
        """Return [outcomes, 2]: the least and most weight of each over all maximal lotteries."""
        return lottery_ranges(self.matrix, self.maximal_lottery())

    def index(self, label: Hashable) -> int:
        """Return the position of an outcome.

        label: one of `labels`.
        """
        try:
            return self._positions[label]
        except (KeyError, TypeError):
            raise ValueError(
                f"The outcome {label!r} is not among the preference's labels: "
                f"{checks.listing(self.labels)}. Add it, or return one of those."
            ) from None

    def positions(self, labels: Sequence[Hashable]) -> Ints:
        """Return [labels]: where each outcome of a problem stands in this preference.

        labels: the problem's, in its order. They are matched by name, or else by their text, as a
            file gives it. Where either side has no names, they are matched by position.
        """
        in_order = np.arange(len(labels))
        if self._has_names:
            found = positions_among(self.labels, labels)
            if -1 not in found:
                return np.array(found)
            if list(labels) != in_order.tolist():
                raise ValueError(
                    f"The outcome {labels[found.index(-1)]!r} is not among the preference's "
                    f"labels: {checks.listing(self.labels)}. Give it the problem's labels, "
                    f"{checks.listing(labels)}, or none to match by position."
                )
        if len(labels) != len(self):
            raise ValueError(
                f"The problem has {len(labels)} outcomes, but the preference has {len(self)}."
            )
        return in_order

    def matched(self, labels: Sequence[Hashable]) -> "Preference":
        """Return this preference over the outcomes of a problem, in the problem's order.

        labels: the problem's, matched as in `positions`.

        >>> ssbrl.Preference.dominance([1, 0], labels=["win", "lose"]).matched(["lose", "win"])
        Preference(2 outcomes: 'lose', 'win')
        """
        places = self.positions(labels)
        if np.array_equal(places, np.arange(len(self))):
            return self
        return estimate(self.matrix[np.ix_(places, places)], labels, self._newest)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes.

    def __getstate__(self) -> Tree:
        return vars(latest(self)) | {"_newest": None}  # The judge stays behind.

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

    def checked_distribution(self, name: str, p: ArrayLike) -> Floats:
        """Return [outcomes]: a copy of p, once sure that it is a distribution over the outcomes.

        name: what to call p in an error.
        p: [outcomes].
        """
        p = checks.distributions(name, p)
        if p.shape != (len(self),):
            raise ValueError(
                f"{name} must be a distribution over {len(self)} outcomes, but has shape {p.shape}."
            )
        return p

    def get_settings(self) -> Tree:
        """Return the constructor's arguments."""
        return {"matrix": self.matrix, "labels": self.labels}

    @classmethod
    def from_settings(cls, settings: Tree) -> Self:
        """Return the preference that was saved. A file has labels even where none were given.

        settings: what `get_settings` returned.
        """
        is_numbered = list(settings["labels"]) == list(range(len(settings["matrix"])))
        return cls(settings["matrix"], labels=None if is_numbered else settings["labels"])


def estimate(matrix: Floats, labels: Labels, newest: Callable[[], Preference] | None) -> Preference:
    """Return a preference whose `latest` is what `newest` then returns."""
    preference = Preference(matrix, labels=labels)
    vars(preference)["_newest"] = newest
    return preference


def latest(preference: Preference) -> Preference:
    """Return a preference or, if it is a judge's estimate, the judge's present one."""
    newest = vars(preference).get("_newest")
    return preference if newest is None else newest().matched(preference.labels)


def as_relation(preference: Relation | Comparator) -> Relation:
    """Return a preference in the one form that learners and measures read."""
    if isinstance(preference, Preference):
        return latest(preference)
    return preference if isinstance(preference, Relation) else FunctionRelation(preference)


def positions_among(labels: Sequence[Hashable], wanted: Iterable[object]) -> list[int]:
    """Return where each wanted outcome is, or -1. A file's 1 and a preference's "1" are alike."""
    exact: dict[object, int] = {label: place for place, label in enumerate(labels)}
    by_text = {str(label): place for label, place in exact.items()}
    return [
        exact[x] if isinstance(x, Hashable) and x in exact else by_text.get(str(x), -1)
        for x in wanted
    ]


def outcome_count(outcomes: int) -> int:
    """Return the number of outcomes, if a preference can hold that many."""
    if not 1 <= outcomes <= MAX_OUTCOMES:
        raise ValueError(
            f"A preference takes from 1 to {MAX_OUTCOMES:,} outcomes, but got {outcomes:,}. "
            "For more, group them, or give DeepSSB a function that compares them."
        )
    return outcomes


def _square(name: str, values: ArrayLike) -> Floats:
    table = checks.finite_array(name, values, ndim=2)
    if table.shape[1] != outcome_count(len(table)):
        raise ValueError(
            f"{name} must be square, with a row and a column for each outcome, but has shape "
            f"{table.shape}."
        )
    return table


def _counts(name: str, values: ArrayLike) -> Floats:
    table = _square(name, values)
    if (table < 0).any():
        at = checks.first_true(table < 0)
        raise ValueError(
            f"{name} cannot be negative, but {name}{list(at)} = {table[at]:g}. "
            "For margins, use Preference(matrix)."
        )
    return table


def _differences(name: str, values: ArrayLike) -> Floats:
    vector = checks.finite_array(name, values, ndim=1)
    outcome_count(len(vector))
    return vector[:, None] - vector

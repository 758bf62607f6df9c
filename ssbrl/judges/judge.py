"""A costly, noisy judge: which pairs to put to it, and what its verdicts add up to.

With labels, margins follow the Gaussian model of skills and interactions in `PairPosterior`, and
pairs are chosen by Thompson sampling. With features, a `Committee` of networks does both.

Reading an estimate never asks. Only `maximal_lottery` and the `spend_on_` methods do.
"""

import inspect
import os
import uuid
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, cast
from weakref import WeakValueDictionary

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper
from numpy.random import Generator
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Floats, Ints
from ssbrl.io.archive import PathLike, Tree
from ssbrl.judges.answers import check_both_sides_win, sign_of
from ssbrl.judges.calls import Calls, awaited
from ssbrl.judges.committee import Committee
from ssbrl.judges.search import Search, most_useful
from ssbrl.judges.verdict_file import Key
from ssbrl.judges.verdicts import Verdicts
from ssbrl.preferences.lottery import any_lottery
from ssbrl.preferences.posterior import PairPosterior
from ssbrl.preferences.preference import Preference, estimate, outcome_count
from ssbrl.preferences.relation import Outcome
from ssbrl.readers.results import Results

Features: TypeAlias = Callable[[Outcome], ArrayLike]

# The final lottery is a mean over draws, whose errors are scaled by HEDGE.
DRAWS, HEDGE = 200, 0.6

_originals: WeakValueDictionary[tuple[int, str], "Judge"] = WeakValueDictionary()


class Question(NamedTuple):
    outcomes: tuple[Outcome, Outcome]  # as `ask` takes them
    keys: tuple[Key, Key]  # as they are remembered

    def reversed(self) -> "Question":
        return Question(self.outcomes[::-1], self.keys[::-1])


# From how many calls may still be made, to the next few questions; none when it has finished.
Plan: TypeAlias = Callable[[int], list[Question]]


class Judge:
    """A person or a model who compares two outcomes, at a price, and is sometimes wrong.

    ask: ask(x, y) is positive or True when x wins, negative or False when y wins, 0 for a tie and
        None for no answer. Only the sign counts. Which outcome comes first is random. It may be
        async, and then runs in an event loop of ssbrl's. An exception passes through, once the
        other open calls have returned. If y has never won after 50 calls, that is an error.
    labels: every outcome, as `ask` takes them.
    features: in place of labels, a function from any outcome to a vector of numbers.
    budget: the most calls to make, those in `path` included.
    path: a CSV file, to which each verdict is appended. Those already there are reused.
    seed: for the choice of pairs and of their order.
    workers: how many calls to keep open at once, each in a thread. With more than one, the choice
        of pairs also depends on the order in which answers arrive.

    It estimates each margin: the chance of being judged the winner, less that of the loser. A copy
    is the same judge, with the same budget. In another process it can be read, but does not ask.

    >>> judge = ssbrl.Judge(lambda x, y: len(x) - len(y), labels=["a", "bb", "ccc"], budget=50)
    >>> judge.maximal_lottery(), judge.asked
    (array([0., 0., 1.]), 50)
    """

    def __init__(
        self,
        ask: Callable[[Outcome, Outcome], Any],
        *,
        labels: Iterable[Hashable] | None = None,
        features: Features | None = None,
        budget: int = 1000,
        path: PathLike | None = None,
        seed: int | None = None,
        workers: int = 1,
    ) -> None:
        if not callable(ask):
            raise ValueError(f"ask must be a function of two outcomes, but got {ask!r}.")
        if (labels is None) == (features is None) or not (features is None or callable(features)):
            raise ValueError(
                "A Judge needs either labels, a list of the outcomes, or features, a function "
                "from an outcome to a vector. Give one of the two."
            )
        self.budget = checks.whole_number("budget", budget, least=0)
        self.workers = checks.whole_number("workers", workers)
        self._ask, self._features = ask, features
        self._calls: Calls[Question] = Calls()
        self._indifferent = None if labels is None else _indifference(list(labels))
        self.labels = None if self._indifferent is None else self._indifferent.labels
        self._entropy = np.random.SeedSequence(checks.optional_seed(seed)).entropy
        self._verdicts = Verdicts(self.labels, path)
        self._own_signs: list[int] = []  # of what `ask` returned, and not of the file
        self._fitted: tuple[int, Preference | Committee] | None = None
        self._identity = (os.getpid(), uuid.uuid4().hex)
        _originals[self._identity] = self

    @property
    def asked(self) -> int:
        """How many calls have returned, with or without an answer, those in `path` included."""
        return len(self._verdicts)

    @property
    def preference(self) -> Preference:
        """The estimate so far, over the labels. A model that is built on it follows the judge."""
        self._listed()
        return cast(Preference, self._estimate())

    def __call__(self, x: Outcome, y: Outcome) -> float:
        """Return the estimated margin of x over y, without asking.

        x, y: outcomes, as `ask` takes them.
        """
        if self.labels is not None:
            x, y = self.index(x), self.index(y)
        return float(self.margins([x], [y])[0])

    def margins(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Floats:
        """Return [n]: the estimated margin of each outcome over its partner, without asking.

        first, second: [n] outcomes, as in info["outcome"]: with labels, their positions.
        """
        fitted = self._estimate()
        if isinstance(fitted, Preference):
            return fitted.matrix[self._positions(first), self._positions(second)]
        return fitted.margins(*self._vectors(first, second)) if len(first) else np.zeros(0)

    def index(self, label: Hashable) -> int:
        """Return the position of an outcome.

        label: one of `labels`.
        """
        return self._listed().index(label)

    def maximal_lottery(self) -> Floats:
        """Return [labels]: the unbeatable mix, after spending the rest of the budget on it.

        Where doubt remains it hedges: it is the mean of the lotteries of plausible preferences.
        That loses less than `preference.maximal_lottery()`, which takes the estimate for the truth.
        """
        self.spend_on_equilibrium(any_lottery)
        posterior, rng = PairPosterior(self._results()), self._rng()
        return np.mean([any_lottery(posterior.draw(rng, HEDGE)) for _ in range(DRAWS)], axis=0)

    def spend_on_equilibrium(
        self,
        solve: Callable[[Floats], Floats],
        *,
        share: float = 1.0,
        labels: Sequence[Hashable] | None = None,
    ) -> None:
        """Ask about the labels on which an equilibrium turns, for as long as any is in doubt.

        solve: takes a plausible preference matrix, and returns [outcomes], the distribution of an
            unbeatable policy. With [starts, outcomes], only outcomes of one row are compared.
        share: stop when this share of the whole budget is gone.
        labels: the outcomes in the order that `solve` knows them; by default the judge's.
        """
        listed, rng = self._listed(), self._rng()
        places = listed.positions(listed.labels if labels is None else labels)
        search = Search(solve, places, rng)

        def plan(due: int) -> list[Question]:
            return self._about(search.next_pairs(self._results(), self._counts(), due))

        self._spend(share, plan, rng)

    def spend_on_pairs(
        self, first: Sequence[Outcome], second: Sequence[Outcome], *, share: float = 1.0
    ) -> None:
        """Ask about the most informative of some pairs, and about no others.

        first, second: [n] outcomes, as in `margins`. A pair that is listed often matters more.
            With features, each entry is asked about once at most.
        share: stop when this share of the whole budget is gone.
        """
        if len(first) != len(second):
            raise ValueError(f"Pairs need two of a length, but got {len(first)} and {len(second)}.")
        if self._due(share) and len(first):
            rng, pairs = self._rng(), (first, second)
            plan = self._by_label(*pairs) if self.labels else self._by_features(*pairs, rng)
            self._spend(share, plan, rng)

    def get_state(self) -> Tree:
        """Return the verdicts as arrays, for an agent to save with its own state."""
        return self._verdicts.get_state()

    def set_state(self, state: Tree) -> None:
        """Take in the saved verdicts that this judge lacks. None is ever forgotten.

        state: what `get_state` returned.
        """
        self._verdicts.set_state(state)

    def __repr__(self) -> str:
        about = "features" if self.labels is None else f"{len(self.labels)} labels"
        return f"Judge({about}, asked {self.asked:,} of {self.budget:,})"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Callable[..., "Judge"], tuple[object, ...]]:
        # `ask` stays behind: it may hold a connection, and a copy has no use for it.
        parts = vars(self) | {"_ask": None, "_verdicts": self._verdicts.without_file()}
        parts["_calls"] = Calls()
        wrapped = CloudpickleWrapper(lambda: parts)  # type: ignore[type-var]
        return _unpickled, (self._identity, wrapped)

    def _listed(self) -> Preference:
        if self._indifferent is None:
            raise ValueError(
                "This needs a list of the outcomes, but the Judge has features. Build it with "
                "labels=[...], or learn with DeepSSB."
            )
        return self._indifferent

    def _rng(self) -> Generator:
        """Return a generator that follows from the verdicts, and so needs no saving."""
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=(self.asked,)))

    def _results(self) -> Results:
        return Results.of(len(self._listed()), *self._verdicts.answered())

    def _estimate(self) -> Preference | Committee:
        asked = self.asked  # More may arrive during the fit.
        if self._fitted is None or self._fitted[0] != asked:
            if self.labels is None:
                self._fitted = asked, Committee(*self._verdicts.answered())
            else:
                mean = PairPosterior(self._results()).mean()
                self._fitted = asked, estimate(mean, self.labels, lambda: self.preference)
        return self._fitted[1]

    def _positions(self, outcomes: Sequence[Outcome]) -> Ints:
        places = range(len(self._listed()))
        if strays := set(outcomes).difference(places):
            raise ValueError(
                f"With labels, an outcome is given by its position, from 0 to {places[-1]}, but "
                f"got {checks.listing(strays)}. judge.index(label) finds it."
            )
        return np.array(outcomes, dtype=int)

    def _vectors(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> list[Floats]:
        assert self._features is not None
        outcomes = [*first, *second]
        distinct = {id(outcome): outcome for outcome in outcomes}
        # Copied at once, since the function may reuse one array.
        found = {at: np.array(self._features(each), ndmin=1) for at, each in distinct.items()}
        rows = [found[id(outcome)] for outcome in outcomes]
        vectors = checks.finite_array("The outcomes' features", rows, ndim=2)
        self._verdicts.check_width(vectors.shape[1])
        return np.split(vectors, [len(first)])

    def _due(self, share: float) -> int:
        allowed = round(checks.number("share", share, low=0, high=1) * self.budget)
        if allowed > self.asked and (self._ask is None or self._identity[0] != os.getpid()):
            raise ValueError(
                "This Judge is a copy from another process, and copies would each spend its "
                "budget. Build the Judge where it is used: in a sweep, in the function that makes "
                "the agent or the env."
            )
        self._verdicts.reconcile()
        check_both_sides_win(self._own_signs, is_last=self.asked >= self.budget)
        # Open calls are counted first, so one that returns just now counts twice and not never.
        return max(allowed - len(self._calls.open()) - self.asked, 0)

    def _counts(self) -> Floats:
        """Return [labels, labels]: how often each pair has been put, whatever came of it."""
        counts = np.zeros((len(self._listed()),) * 2)
        for question in self._calls.open():
            counts[cast(tuple[int, int], question.keys)] += 1
        left, right, _ = self._verdicts.arrays()
        np.add.at(counts, (left.astype(int), right.astype(int)), 1)
        return counts + counts.T

    def _about(self, pairs: Iterable[tuple[int, int]]) -> list[Question]:
        labels = self._listed().labels
        return [Question((labels[i], labels[j]), (i, j)) for i, j in pairs]

    def _by_label(self, first: Sequence[Outcome], second: Sequence[Outcome]) -> Plan:
        weights = np.zeros((len(self._listed()),) * 2)
        np.add.at(weights, (self._positions(first), self._positions(second)), 1)
        return lambda due: self._about(most_useful(weights, self._counts(), due))

    def _by_features(
        self, first: Sequence[Outcome], second: Sequence[Outcome], rng: Generator
    ) -> Plan:
        left, right = self._vectors(first, second)
        is_unasked = (left != right).any(axis=1)

        def plan(due: int) -> list[Question]:
            if not len(unasked := np.flatnonzero(is_unasked)):
                return []
            committee = cast(Committee, self._estimate())
            chosen = unasked[committee.most_disputed(left[unasked], right[unasked], due, rng)]
            is_unasked[chosen] = False
            keys = (map(tuple, side[chosen].tolist()) for side in (left, right))
            return [
                Question((first[at], second[at]), (x, y))
                for at, x, y in zip(chosen.tolist(), *keys, strict=True)
            ]

        return plan

    def _spend(self, share: float, plan: Plan, rng: Generator) -> None:
        """Put planned questions, each in random order, until a share of the budget is gone."""
        planned: deque[Question] = deque()

        def choose() -> Question | None:
            if (due := self._due(share)) and not planned:
                planned.extend(plan(due))
            if not (due and planned):
                return None
            question = planned.popleft()
            return question if rng.random() < 0.5 else question.reversed()

        if self.workers == 1 and not inspect.iscoroutinefunction(self._ask):
            for question in iter(choose, None):  # In the caller's own thread, as a prompt needs.
                self._put(question)
        else:
            self._calls.run(choose, self._put, self.workers)
        if self._own_signs and self.asked >= self.budget and not len(self._verdicts.answered()[2]):
            raise ValueError(
                f"ask returned None, which means no answer, in all {self.asked:,} calls, so there "
                "is nothing to choose by. Check that it returns its verdict. Then build a new "
                "Judge, and if it has a path, delete those rows or raise the budget."
            )

    def _put(self, question: Question) -> None:
        """Get one verdict, and keep it at once. Nowhere else is `ask` called."""
        sign = sign_of(awaited(self._ask(*question.outcomes)), *question.outcomes)
        self._verdicts.append(*question.keys, sign)
        self._own_signs.append(sign)


def _indifference(labels: list[Hashable]) -> Preference:
    return Preference(np.zeros((outcome_count(len(labels)),) * 2), labels=labels)


def _unpickled(identity: tuple[int, str], parts: Callable[[], Tree]) -> Judge:
    if identity in _originals:
        return _originals[identity]
    judge = Judge.__new__(Judge)
    vars(judge).update(parts())
    return judge

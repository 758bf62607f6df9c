"""DeepSSB's members, and the equilibrium of the game between them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from ssbrl.agents.deep.payoffs import FORMER, CountedPayoffs, EpisodeResult, Member, SampledPayoffs
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.matrix_games import equilibria
from ssbrl.policies.actors import Scorer
from ssbrl.preferences import Preference, PreferenceLike

_CANDIDATES_PER_VERDICT = 10


class Population:
    """Members, with weights that no member is estimated to beat.

    `weights` is replaced whole and last, so an interrupt never leaves it out of step.
    """

    def __init__(self, preference: PreferenceLike, same_start: bool, initial: Member) -> None:
        self.payoffs: CountedPayoffs | SampledPayoffs = SampledPayoffs(preference)
        if isinstance(preference, Preference | Judge) and preference.labels and not same_start:
            self.payoffs = CountedPayoffs(preference)
        self.weights = {initial: 1.0}
        self.kept: Member | None = None  # however badly it seems to do

    def untried(self) -> list[Member]:
        """Return the members without an outcome. The weights stand still while there are any."""
        return [member for member in self.weights if not self.payoffs.episodes(member)]

    def record(self, member: Member, endings: Sequence[EpisodeResult]) -> float:
        """Take in a member's episodes, and find the equilibrium again.

        Return a new member's estimated margin over the mixture that it met, and otherwise NaN.
        """
        self.payoffs.record(member, endings)
        if self.untried():
            return np.nan
        gain = np.nan if member in self.weights else self._margin(member)
        self._solve(list(self.weights | {member: 0.0}))
        return gain

    def consult(self, judge: Judge, share: float, rng: Generator) -> None:
        """Spend up to a share of a judge's budget, on the newest members against the mixture.

        Where those end too much alike to use it up, the rest goes to former members against it.
        """
        if (due := round(share * judge.budget) - judge.asked) <= 0 or self.untried():
            return
        newest = list(self.weights)[-2:]
        challengers = {
            member: weight / 2 + (member in newest) / len(newest) / 2
            for member, weight in self.weights.items()
        }
        pairs = self.payoffs.pairs(challengers, self.weights, _CANDIDATES_PER_VERDICT * due, rng)
        judge.spend_on_pairs(*pairs, share=share)
        if judge.asked < round(share * judge.budget) and self.payoffs.episodes(FORMER):
            count = _CANDIDATES_PER_VERDICT * judge.budget
            judge.spend_on_pairs(
                *self.payoffs.pairs({FORMER: 1}, self.weights, count, rng), share=share
            )
        self._solve(list(self.weights))

    def start_numbers(self, rng: Generator) -> Iterator[int]:
        """Yield the numbers of random episodes of the mixture, at whose starts it has a rival."""
        episodes = [self.payoffs.episodes(member) for member in self.weights]
        chances = list(self.weights.values())
        while True:
            yield from rng.integers(rng.choice(episodes, 256, p=chances)).tolist()

    def least_known(self, rng: Generator) -> Member:
        """Return the member whose further episodes would steady the mixture most.

        The mixture's error has variance sum_i w_i^2 / n_i, so n_i should follow w_i. To the present
        weights it adds those for a table that is shaken by about its own error. So an unlucky
        member gets another chance, but not before a lucky leader has been tried as often.
        """
        members = list(self.weights)
        episodes = np.array([self.payoffs.episodes(member) for member in members])
        table = self.payoffs.payoff_table(members)
        noise = rng.normal(size=len(members)) * self.payoffs.deviation(table) / np.sqrt(episodes)
        weights = _equilibrium(table + noise[:, None] - noise) + list(self.weights.values())
        return members[int(np.argmax(weights / episodes))]

    def state(self) -> list[Tree]:
        entries = [
            {"network": member.network.saved, "is_greedy": member.is_greedy, "weight": weight}
            | {"counts": self.payoffs.saved(member)}
            for member, weight in self.weights.items()
        ]
        return [entry for entry in entries if entry["weight"] or entry["counts"] is not None]

    def set_state(self, entries: list[Tree], scorer_of: Callable[[Tree], Scorer]) -> None:
        self.weights = {}
        for entry in entries:
            member = Member(scorer_of(entry["network"]), entry["is_greedy"])
            self.weights[member] = entry["weight"]
            if entry["counts"] is not None and isinstance(self.payoffs, CountedPayoffs):
                self.payoffs.restore(member, entry["counts"])

    def _margin(self, member: Member) -> float:
        rivals = {rival: weight for rival, weight in self.weights.items() if weight > 0}
        return float(self.payoffs.payoff_table([*rivals, member])[-1, :-1] @ list(rivals.values()))

    def _solve(self, members: list[Member]) -> None:
        table = self.payoffs.payoff_table(members)
        weights = _equilibrium(table)
        weighted = dict(zip(members, weights.tolist(), strict=True))
        is_kept = np.array([member is self.kept for member in members])
        weakest = members[int(np.argmin(np.where(is_kept, np.inf, table @ weights + weights)))]
        if self.payoffs.is_crowded(weights) and weighted[weakest] == 0:
            del weighted[weakest]
        self.weights = weighted
        if weakest not in weighted:
            self.payoffs.forget(weakest)


def _equilibrium(table: Floats) -> Floats:
    return equilibria(table[None]).row[0]

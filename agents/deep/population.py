"""DeepSSB's members, and the equilibrium of the game between them."""

from collections.abc import Sequence

import numpy as np

from ssbrl.agents.deep.payoffs import CountedPayoffs, Member, SampledPayoffs
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.matrix_games import equilibria
from ssbrl.preferences import Comparator, Outcome, Preference

MOST_MEMBERS = 32


class Population:
    """Members, with weights that no member is estimated to beat.

    `weights` is replaced whole and last, so an interrupt never leaves it out of step.
    """

    def __init__(self, preference: Preference | Comparator, initial: Member) -> None:
        self.payoffs = (
            CountedPayoffs(preference)
            if isinstance(preference, Preference)
            else SampledPayoffs(preference)
        )
        self.weights = {initial: 1.0}

    def untried(self) -> list[Member]:
        """Return the members without an outcome. The weights stand still while there are any."""
        return [member for member in self.weights if not self.payoffs.episodes(member)]

    def record(self, member: Member, outcomes: Sequence[Outcome], rng: np.random.Generator) -> None:
        """Take in the outcomes of a member, new or old, and find the equilibrium again."""
        self.payoffs.record(member, outcomes)
        if self.untried():
            return
        members = list(self.weights | {member: 0.0})
        table = self.payoffs.payoff_table(members, rng)
        weights = _equilibrium(table)
        weighted = dict(zip(members, weights.tolist(), strict=True))
        weakest = members[int(np.argmin(table @ weights + weights))]
        if len(members) > MOST_MEMBERS and weighted[weakest] == 0:
            del weighted[weakest]
        self.weights = weighted
        if weakest not in weighted:
            self.payoffs.forget(weakest)

    def margin(
        self, member: Member, mixture: dict[Member, float], rng: np.random.Generator
    ) -> float:
        """Return a member's estimated margin over earlier weights; NaN if any has been dropped."""
        rivals = {rival: weight for rival, weight in mixture.items() if weight > 0}
        if not {member, *rivals} <= self.weights.keys():
            return np.nan
        return float(
            self.payoffs.payoff_table([*rivals, member], rng)[-1, :-1] @ list(rivals.values())
        )

    def least_known(self, rng: np.random.Generator) -> Member:
        """Return the member whose further episodes would steady the mixture most.

        The mixture's error has variance sum_i w_i^2 / n_i, so n_i should follow w_i. The table is
        first shaken by about its own error, so that an unlucky member gets another chance.
        """
        members = list(self.weights)
        episodes = np.array([self.payoffs.episodes(member) for member in members])
        table = self.payoffs.payoff_table(members, rng)
        noise = rng.normal(size=len(members)) * np.abs(table).max() / np.sqrt(episodes)
        return members[int(np.argmax(_equilibrium(table + noise[:, None] - noise) / episodes))]

    def state(self) -> list[Tree]:
        entries = [
            vars(member) | {"weight": weight, "counts": self.payoffs.saved(member)}
            for member, weight in self.weights.items()
        ]
        return [entry for entry in entries if entry["weight"] or entry["counts"] is not None]

    def set_state(self, entries: list[Tree]) -> None:
        self.weights = {}
        for entry in entries:
            member = Member(entry["network"], entry["is_greedy"])
            self.weights[member] = entry["weight"]
            if entry["counts"] is not None and isinstance(self.payoffs, CountedPayoffs):
                self.payoffs.restore(member, entry["counts"])


def _equilibrium(table: Floats) -> Floats:
    return equilibria(table[None]).row[0]

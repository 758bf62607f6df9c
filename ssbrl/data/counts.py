"""A log with its repeats merged, which makes it a model.

A *choice* is a distinct state, action and reply; without an opponent, every reply is 0. An *edge*
is a choice with one thing that followed it: a state, or an ending. There are n steps, S states,
m choices and e edges, and each kind is sorted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from ssbrl.aliases import Bools, Floats, Ints, Sparse
from ssbrl.models import MarkovGame
from ssbrl.models.graphs import Graph
from ssbrl.policies import normalised

GOES_ON = -1  # in place of an ending

# One player's available actions before and after each step, [n, actions], where they are known.
StepMasks: TypeAlias = tuple[Bools | None, Bools | None]


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each choice was made, what it paid and where it led."""

    states: Ints  # [S], the numbers of the states that were acted in or entered
    masks: tuple[Bools, Bools]  # [S, A] and [S, B]; all true where the log does not tell
    choices: Ints  # [m], flat indices into `shape`
    edge_choices: Ints  # [e]
    successors: Ints  # [e], into `states`; S + k is ending k
    step_edges: Ints  # [n]
    step_rewards: Floats  # [n]
    weights: Floats  # [n], what each step counts for

    @classmethod
    def of(
        cls,
        states: Ints,
        next_states: Ints,
        actions: Ints,
        replies: Ints,
        rewards: Floats,
        *,
        sizes: tuple[int, int],
        endings: Ints,
        weights: Floats | None = None,
        masks: tuple[StepMasks, StepMasks] = ((None, None), (None, None)),
    ) -> Self:
        """Count n steps.

        sizes: (A, B).
        endings: [n], the number of the ending that each step reaches, or GOES_ON.
        """
        live = endings == GOES_ON
        used, numbers = _distinct(np.append(states, next_states[live]))
        here, onward = np.split(numbers, [len(states)])
        following = len(used) + endings
        following[live] = onward
        choices, step_choices = _distinct((here * sizes[0] + actions) * sizes[1] + replies)
        width = following.max() + 1
        edges, step_edges = _distinct(step_choices * width + following)

        def merged(size: int, before: Bools | None, after: Bools | None) -> Bools:
            mask = np.ones((len(used), size), dtype=bool)
            if after is not None:
                mask[onward] = after[live]
            if before is not None:
                mask[here] = before
            return mask | ~mask.any(axis=1, keepdims=True)

        both = (merged(sizes[0], *masks[0]), merged(sizes[1], *masks[1]))
        weights = np.ones(len(states)) if weights is None else weights
        return cls(used, both, choices, *np.divmod(edges, width), step_edges, rewards, weights)

    @classmethod
    def of_model(cls, game: MarkovGame) -> Self:
        """Return a known model as one try of every available choice, without noise."""
        # Of the states that share an observation, only one can be reached.
        is_shown = np.isin(states := np.arange(game.n_states), game.by_observation(states, -1))
        rows = np.flatnonzero(game.playable.reshape(len(states), -1) & is_shown[:, None])
        entries = sparse.hstack([game.graph.onward[rows], game.graph.ending[rows, None]]).tocoo()
        owners, pairs = game.pairs_of(rows := rows[entries.row])
        counts = cls.of(
            game.observations[owners].astype(np.int64),
            game.observations[entries.col.clip(max=len(states) - 1)],
            *np.divmod(pairs, game.n_opponent_actions),
            game.rewards.ravel()[rows],
            sizes=(game.n_actions, game.n_opponent_actions),
            endings=np.where(entries.col < len(states), GOES_ON, 0),
            weights=entries.data,
        )
        own, other = (game.by_observation(x, True) for x in (game.mask, game.opponent_mask))
        return replace(counts, masks=(own[counts.states], other[counts.states]))

    def paying(self, rewards: Floats) -> Self:
        """Return the counts with other rewards [n]."""
        return replace(self, step_rewards=rewards)

    def weighted(self, weights: Floats) -> Self:
        """Return the counts with each choice's tries shared among its steps by weights [n]."""
        scales = self.tries / np.bincount(self.step_choices, weights)
        return replace(self, weights=weights * scales[self.step_choices])

    # For each state.

    @property
    def shape(self) -> tuple[int, int, int]:
        """(S, A, B)."""
        return len(self.states), self.masks[0].shape[1], self.masks[1].shape[1]

    @cached_property
    def visits(self) -> Floats:
        """[S], which is 0 for a state that was only entered."""
        return np.bincount(self.owners, self.tries, len(self.states))

    def taken(self, player: int) -> Floats:
        """Return how often a player took each action, [S, actions]."""
        shape = self.masks[player].shape
        cells = self.owners * shape[1] + (self.replies if player else self.actions)
        return np.bincount(cells, self.tries, shape[0] * shape[1]).reshape(shape)

    def behaviour(self, player: int) -> Floats:
        """Return a player's logged strategy, [S, actions]; uniform in a state only entered."""
        return normalised(self.taken(player), self.masks[player])

    def allowed(self, unseen: str) -> tuple[Bools, Bools]:
        """Return both masks; for "avoid", less what a state that was acted in never saw played."""
        if unseen == "allow":
            return self.masks
        tried = [(self.taken(player) > 0) & mask for player, mask in enumerate(self.masks)]
        own, other = (
            np.where(seen.any(axis=1, keepdims=True), seen, mask)
            for seen, mask in zip(tried, self.masks, strict=True)
        )
        return own, other

    def spread(self, per_state: Floats, size: int, fill: float) -> Floats:
        """Return values [S, ...] over a whole space of `size` states, with `fill` elsewhere."""
        whole = np.full((size, *per_state.shape[1:]), fill, dtype=per_state.dtype)
        whole[self.states] = per_state
        return whole

    # For each choice.

    @cached_property
    def owners(self) -> Ints:
        """[m], into `states`."""
        return self.choices // (self.shape[1] * self.shape[2])

    @cached_property
    def actions(self) -> Ints:
        """[m]."""
        return self.choices // self.shape[2] % self.shape[1]

    @cached_property
    def replies(self) -> Ints:
        """[m]."""
        return self.choices % self.shape[2]

    @cached_property
    def step_choices(self) -> Ints:
        """[n]."""
        return self.edge_choices[self.step_edges]

    @cached_property
    def tries(self) -> Floats:
        """[m]."""
        return np.bincount(self.edge_choices, self.edge_counts).round(6)  # Weights may blur them.

    @cached_property
    def effective_tries(self) -> Floats:
        """[m], how many evenly weighted tries would tell as much (Kish, 1965)."""
        return self.tries**2 / np.bincount(self.step_choices, self.weights**2)

    @cached_property
    def rewards(self) -> Floats:
        """[m], means."""
        return np.bincount(self.step_choices, self.weights * self.step_rewards) / self.tries

    @cached_property
    def scatter(self) -> Floats:
        """[m], the sum of the rewards' squared deviations from their mean."""
        deviations = self.step_rewards - self.rewards[self.step_choices]
        return np.bincount(self.step_choices, self.weights * deviations**2)

    @cached_property
    def onward(self) -> Sparse:
        """[m, S], the chance of going on to each state."""
        live = self.successors < len(self.states)
        entries = (self.edge_chances[live], (self.edge_choices[live], self.successors[live]))
        return sparse.csr_array(entries, shape=(len(self.choices), len(self.states)))

    @cached_property
    def ending(self) -> Floats:
        """[m], the chance of ending."""
        ends = self.successors >= len(self.states)
        return np.bincount(self.edge_choices, self.edge_chances * ends)

    def table(self, per_choice: Floats) -> Floats:
        """Return values [m] as [S, A, B], with 0 for what was never tried."""
        table = np.zeros(self.shape, dtype=per_choice.dtype)
        table.flat[self.choices] = per_choice
        return table

    def chain(self, chances: Floats) -> Sparse:
        """Return where each state leads, [S, S], if the choices have those chances [m]."""
        made = np.flatnonzero(chances)
        entries = (chances[made], (self.owners[made], made))
        return sparse.csr_array(entries, shape=self.onward.shape[::-1]) @ self.onward

    # For each edge.

    @cached_property
    def edge_counts(self) -> Floats:
        """[e]."""
        return np.bincount(self.step_edges, self.weights)

    @cached_property
    def edge_chances(self) -> Floats:
        """[e], given the choice."""
        return self.edge_counts / self.tries[self.edge_choices]

    @cached_property
    def edge_rewards(self) -> Floats:
        """[e], means."""
        return np.bincount(self.step_edges, self.weights * self.step_rewards) / self.edge_counts

    @cached_property
    def edge_scatter(self) -> Floats:
        """[e], the sum of the rewards' squared deviations from their mean."""
        deviations = self.step_rewards - self.edge_rewards[self.step_edges]
        return np.bincount(self.step_edges, self.weights * deviations**2)

    # Can it end? Nothing is known of a state that was only entered, so it counts as an end.

    @cached_property
    def graph(self) -> Graph:
        """What can happen, with a row for each choice."""
        return Graph(self.onward, self.ending, self.owners)

    def trapped(self, usable: Bools) -> Bools:
        """Flag the states [S] from which no play of the usable choices [m] can end."""
        return np.isinf(self.graph.distances(usable, self.visits == 0))

    def endless(self, usable: Bools) -> Bools:
        """Flag the states [S] from which some play of the usable choices [m] never ends."""
        return self.graph.endless(usable)


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Return what np.unique would with its inverse, but without a sort where keys are dense."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[keys]

"""Episodic MDPs that are judged by how they end (Gilbert et al., 2016)."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Bools, Floats, Ints
from ssbrl.models.declaration import MAX_STATES, Available, Step, explore
from ssbrl.models.graphs import endless, forward_order
from ssbrl.models.markov_game import MarkovGame, ending_in_place
from ssbrl.models.model import Model, View, numbered_view
from ssbrl.models.moves import Moves, dense_or_sparse, per_entry, read_moves
from ssbrl.preferences import Preference


class OutcomeMDP(Model):
    """An MDP with S live states, in which every policy ends in one of F outcomes.

    transitions: dense [S, A, S+F] or sparse [S*A, S+F]; the last F states are the outcomes.
    preference: over the F outcomes.
    start: a state, a distribution over the S states, or None for uniform.
    rewards: what ordinary RL would be paid: [S, A], or one for each transition.
    mask: [S, A]; by default the actions whose rows are not all zero.
    """

    preference: Preference
    order: Ints | None  # states before their successors, or None where there are cycles

    def __init__(
        self,
        transitions: Any,
        preference: Preference,
        *,
        start: Any = 0,
        rewards: Any = None,
        mask: Any = None,
    ) -> None:
        transitions = dense_or_sparse("transitions", transitions)
        outcomes = len(required_preference(preference))
        columns = transitions.shape[-1] if transitions.ndim else 0
        states = columns - outcomes
        rows = int(np.prod(transitions.shape[:-1]))
        if states < 1 or rows % states or transitions.shape[:-2] not in ((), (states,)):
            raise ValueError(
                f"With F = {outcomes} outcomes, transitions must have shape [S, A, S+F], or "
                f"[S*A, S+F] if sparse, but has shape {transitions.shape}."
            )
        shape = (states, rows // states)
        moves = read_moves(transitions, shape, columns)
        if rewards is not None:
            moves = replace(moves, rewards=per_entry("rewards", rewards, moves, shape, columns))
        self._build(moves, preference, numbered_view(columns, shape[1]), start, mask)

    @classmethod
    def from_step(
        cls,
        start: Any,
        step: Step,
        actions: int,
        preference: Preference,
        *,
        available: Available = None,
        max_states: int = MAX_STATES,
    ) -> Self:
        """Enumerate the states that follow `start`: any hashable, or a dict of their chances.

        step(state, action) gives entries (probability, next state or End(label), reward), where
        the reward is optional. An action is available if it gives any, or, with `available`, if
        available(state) lists it.
        """
        actions = checks.whole_number("actions", actions)
        ending = required_preference(preference).index
        found = explore(start, step, [actions], [available], ending, max_states)
        states, successors = len(found.states), found.moves.successors
        successors[found.moves.ends] = states - 1 - successors[found.moves.ends]
        view = numbered_view(states + len(preference), actions, states=found.states)
        return cls.from_moves(found.moves, preference, view, found.start, found.masks[0])

    @classmethod
    def from_moves(
        cls, moves: Moves, preference: Preference, view: View, start: Floats, mask: Bools
    ) -> Self:
        model = cls.__new__(cls)
        model._build(moves, preference, view, start, mask)
        return model

    def _build(
        self, moves: Moves, preference: Preference, view: View, start: Any, mask: Any
    ) -> None:
        self.preference = preference
        states = len(view.observations) - len(preference)
        moves = replace(moves, ends=moves.successors >= states)
        shape = (states, (len(moves.first) - 1) // states, 1)
        self._assemble(moves, shape, view, start, (mask, None))
        self.order = forward_order(self.moves, self.start > 0)
        if self.order is not None:
            return
        if (loop := endless(self.moves, self.mask) & self.is_reachable).any():
            raise ValueError(
                "Every policy must reach an outcome, but one can run for ever from state "
                f"{self.states[loop.argmax()]!r}. Add a horizon: count time in the state, and "
                "make running out of it an outcome."
            )

    def as_mdp(self, *, discount: float = 1.0) -> MarkovGame:
        """Return the problem of maximising the expected reward, over the S live states."""
        moves = ending_in_place(self.moves, self.n_states)
        # A loop that no episode reaches must not stand in the way of a discount of 1.
        loops = np.repeat(endless(moves, self.mask), self.n_actions)
        moves = moves.ended(loops, np.arange(len(loops)) // self.n_actions)
        view = replace(self.view, observations=self.observations)
        game = MarkovGame.from_moves(moves, view, self.start, (self.mask, None))
        return game.discounted(discount)

    def preferring(self, preference: Preference) -> Self:
        if preference == self.preference:
            return self
        twin = copy.copy(self)
        twin.preference = preference
        return twin

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions, {len(self.preference)} outcomes"
        return f"OutcomeMDP({sizes})"


def required_preference(preference: Any) -> Preference:
    if not isinstance(preference, Preference):
        raise ValueError(
            f"preference must be a Preference, but got {type(preference).__name__}. Wrap a "
            "matrix as Preference(matrix), or a function with Preference.from_comparator."
        )
    return preference

"""Episodic MDPs that are judged by how they end (Gilbert et al., 2016)."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, DenseOrSparse, Floats, Ints
from ssbrl.io.archive import Tree
from ssbrl.models.arrays import dense_or_sparse, per_entry, read_moves
from ssbrl.models.declaration import MAX_DECLARED, Available, Start, Step, explore
from ssbrl.models.graphs import forward_order
from ssbrl.models.markov_game import MarkovGame, ending_in_place
from ssbrl.models.model import Model, View, numbered_view
from ssbrl.models.moves import Moves
from ssbrl.preferences import Preference, latest


class OutcomeMDP(Model):
    """An MDP with S live states, in which every policy ends in one of F outcomes.

    transitions: dense [S, A, S+F] or sparse [S*A, S+F]; the last F states are the outcomes.
    preference: over the F outcomes.
    start: a state, a distribution over the S states, or None for uniform.
    rewards: what ordinary RL would be paid: [S, A], or one for each transition.
    mask: [S, A]; by default the actions whose rows are not all zero.
    same_start: whether an episode is compared only with those that began in the same state.

    >>> rock_paper_scissors = ssbrl.Preference([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
    >>> model = ssbrl.OutcomeMDP([[[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]], rock_paper_scissors)
    >>> ssbrl.solve(model).outcomes.round(3)
    array([0.333, 0.333, 0.333])
    """

    _preference: Preference
    same_start: bool

    def __init__(
        self,
        transitions: DenseOrSparse,
        preference: Preference,
        *,
        start: ArrayLike | None = 0,
        rewards: DenseOrSparse | None = None,
        mask: ArrayLike | None = None,
        same_start: bool = False,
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
        moves = replace(moves, ends=moves.successors >= states)
        view = numbered_view(columns, shape[1])
        self._preference, self.same_start = preference, _flag(same_start)
        super().__init__(moves, (*shape, 1), view, start, (mask, None), is_own=True)

    @classmethod
    def from_step(
        cls,
        start: Start,
        step: Step,
        actions: int,
        preference: Preference,
        *,
        available: Available = None,
        max_states: int = MAX_DECLARED,
        same_start: bool = False,
    ) -> Self:
        """Return the model whose states are all that can follow a start.

        start: a state, which is any hashable, or a dict of states and their chances.
        step: step(state, action) gives entries (probability, next state or End(label), reward),
            where the reward is optional, and none where an action is unavailable.
        actions: how many there are.
        preference: over the labels that End is given.
        available: a function from a state to its action numbers, which then decides the mask.
        max_states: the most states to enumerate before raising NoModelError.
        same_start: whether an episode is compared only with those that began in the same state.

        >>> def toss(heads, action):
        ...     return [(0.5, ssbrl.End("lose")), (0.5, ssbrl.End("win") if heads else 1)]
        >>> winning = ssbrl.Preference.dominance([0, 1], labels=["lose", "win"])
        >>> ssbrl.solve(ssbrl.OutcomeMDP.from_step(0, toss, 1, winning)).outcomes
        array([0.75, 0.25])
        """
        actions = checks.whole_number("actions", actions)
        ending = required_preference(preference).index
        found = explore(start, step, [actions], [available], ending, max_states)
        states, successors = len(found.states), found.moves.successors
        successors[found.moves.ends] = states - 1 - successors[found.moves.ends]
        view = numbered_view(states + len(preference), actions, states=found.states)
        return cls.from_moves(
            found.moves, preference, view, found.start, found.masks[0], same_start=same_start
        )

    @classmethod
    def from_moves(
        cls,
        moves: Moves,
        preference: Preference,
        view: View,
        start: Floats,
        mask: Bools,
        *,
        same_start: bool = False,
    ) -> Self:
        """Return a model over the package's own tables.

        moves: a row for each state and action. Successor S + f is outcome f.
        preference: over the F outcomes.
        view: its spaces and observations.
        start: [S], a distribution.
        mask: [S, A], the available actions.
        same_start: whether an episode is compared only with those that began in the same state.
        """
        model = cls.__new__(cls)
        vars(model).update(_preference=preference, same_start=_flag(same_start))
        moves = replace(moves, ends=moves.successors >= len(mask))
        Model.__init__(model, moves, (len(mask), mask.shape[1], 1), view, start, (mask, None))
        return model

    @property
    def preference(self) -> Preference:
        """Over the outcomes. A judge's estimate is its latest, whenever the model was built."""
        return latest(self._preference)

    @cached_property
    def order(self) -> Ints | None:
        """The states, each before its successors; or None where there are cycles."""
        return forward_order(self.moves, self.start > 0)

    def _goal(self) -> Tree:
        preference = [self.preference.matrix, repr(self.preference.labels)]
        return {"preference": preference, "same_start": self.same_start}

    def _check_endings(self) -> None:
        if self.order is None and (loop := self.endless_states() & self.is_reachable).any():
            raise ValueError(
                "Every policy must reach an outcome, but one can run for ever from state "
                f"{self.states[loop.argmax()]!r}. Add a horizon: count time in the state, and "
                "make running out of it an outcome."
            )

    def as_mdp(self, *, discount: float = 1.0) -> MarkovGame:
        """Return the problem of maximising the expected reward, over the S live states.

        discount: in [0, 1].
        """
        moves = ending_in_place(self.moves, self.n_states)
        # A loop that no episode reaches must not stand in the way of a discount of 1.
        loops = np.repeat(self.endless_states(), self.n_actions)
        moves = moves.ended(loops, np.arange(len(loops)) // self.n_actions)
        view = replace(self.view, observations=self.observations)
        game = MarkovGame.from_moves(moves, view, self.start, (self.mask, None))
        return game.discounted(discount)

    def preferring(self, preference: Preference) -> Self:
        """Return the same dynamics under another preference.

        preference: over the same outcomes, matched by label, or by position if it has none.
        """
        preference = required_preference(preference).matched(self.preference.labels)
        return self if preference is self.preference else self._with(_preference=preference)

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions, {len(self.preference)} outcomes"
        return f"OutcomeMDP({sizes}{', same start' * self.same_start})"


def _flag(same_start: bool) -> bool:
    return bool(checks.one_of("same_start", same_start, (False, True)))


def required_preference(preference: object) -> Preference:
    if not isinstance(preference, Preference):
        raise ValueError(
            f"preference must be a Preference, but got {type(preference).__name__}. Wrap a "
            "matrix as Preference(matrix), or a function with Preference.from_comparator."
        )
    return preference

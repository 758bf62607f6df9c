"""Two-player zero-sum Markov games, and MDPs as the case of an opponent with one action."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, DenseOrSparse, Floats
from ssbrl.compiled import in_threads, kernel
from ssbrl.io.archive import Tree
from ssbrl.linalg import Components, Rows, components, row_product
from ssbrl.matrix_games import without_forbidden
from ssbrl.models.arrays import read_game
from ssbrl.models.declaration import MAX_DECLARED, Available, Start, Step, ToMove, explore
from ssbrl.models.model import Model, View, numbered_view
from ssbrl.models.moves import Moves
from ssbrl.models.turns import left_to


class MarkovGame(Model):
    """A game in which the first player maximises the discounted reward and the second minimises it.

    transitions: dense [S, A, B, S] or sparse [S*A*B, S]; for an MDP, [S, A, S] or [S*A, S].
    rewards: [S, A, B], or [S, A] for an MDP; or one for each transition, shaped like transitions.
        An action that pays -inf is unavailable, as is one of the opponent's that pays +inf.
    discount: in [0, 1]. At 1, play that goes on for ever unpaid earns nothing more.
    start: a state, a distribution over states, or None for uniform.
    mask, opponent_mask: [S, A] and [S, B]; by default the actions whose rows are not all zero.
    terminated: flags [S] for states that end the episode on entry and are worth nothing, or flags
        for rows or transitions, shaped as rewards may be.

    >>> stay_or_switch = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = ssbrl.MarkovGame(stay_or_switch, [[0, 0], [1, 0]], 0.5)
    >>> ssbrl.solve(mdp).values.round(6)
    array([1., 2.])
    """

    discount: float  # NaN in tables that are still to be given one

    def __init__(
        self,
        transitions: DenseOrSparse,
        rewards: DenseOrSparse,
        discount: float,
        *,
        start: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        opponent_mask: ArrayLike | None = None,
        terminated: DenseOrSparse | None = None,
    ) -> None:
        masks = (mask, opponent_mask)
        moves, shape, masks = read_game(transitions, rewards, masks, terminated)
        replies = shape[2] if len(shape) == 3 else None
        view = numbered_view(shape[0], shape[1], replies=replies)
        sizes = (shape[0], shape[1], math.prod(shape[2:]))
        super().__init__(moves, sizes, view, start, masks, is_own=True)
        self.discount = self._checked(discount)

    @classmethod
    def from_step(
        cls,
        start: Start,
        step: Step,
        actions: int,
        discount: float,
        *,
        opponent_actions: int | None = None,
        available: Available = None,
        opponent_available: Available = None,
        to_move: ToMove = None,
        max_states: int = MAX_DECLARED,
    ) -> Self:
        """Return the game whose states are all that can follow a start.

        start: a state, which is any hashable, or a dict of states and their chances.
        step: step(state, action), or step(state, action, opponent_action) in a game, gives entries
            (probability, next state or End(), reward), and none where an action is unavailable.
        actions, opponent_actions: how many each player has. Without the second it is an MDP.
        discount: in [0, 1].
        available, opponent_available: functions from a state to that player's action numbers.
        to_move: for a game in turns, a function from a state to the player who moves, 0 or 1. Then
            step(state, action) takes that player's action, and may give None for End(). Rewards
            are still the first player's. The second has `actions` and `available` too by default.
        max_states: the most states to enumerate before raising NoModelError.

        >>> def pennies(state, mine, theirs):
        ...     return [(1, ssbrl.End(), 3 if mine == theirs else -1)]
        >>> game = ssbrl.MarkovGame.from_step("table", pennies, 2, 1, opponent_actions=2)
        >>> round(ssbrl.solve(game).value, 6)
        1.0
        >>> def take(state, action):  # one stone or two; the last one wins
        ...     player, left = state[0], state[1] - 1 - action
        ...     return [(1, (1 - player, left), 0) if left > 0 else (1, None, 1 - 2 * player)]
        >>> nim = ssbrl.MarkovGame.from_step((0, 6), take, 2, 1, to_move=lambda state: state[0])
        >>> ssbrl.solve(nim).value
        -1.0
        """
        sizes = [checks.whole_number("actions", actions)]
        if to_move is not None:
            opponent_actions = actions if opponent_actions is None else opponent_actions
            opponent_available = opponent_available or available
        if opponent_actions is not None:
            sizes.append(checks.whole_number("opponent_actions", opponent_actions))
        offers = [available, opponent_available][: len(sizes)]
        found = explore(start, step, sizes, offers, lambda _: 0, max_states, to_move)
        states, replies = len(found.states), sizes[1] if len(sizes) == 2 else None
        view = numbered_view(states, sizes[0], replies=replies, states=found.states)
        view = replace(view, to_move=found.to_move)
        masks = (found.masks[0], found.masks[1] if len(found.masks) == 2 else None)
        game = cls.from_moves(ending_in_place(found.moves, states), view, found.start, masks)
        return game.discounted(discount)

    @classmethod
    def from_moves(
        cls,
        moves: Moves,
        view: View,
        start: Floats,
        masks: tuple[Bools, Bools | None],
        *,
        discount: float = math.nan,
        is_own: bool = False,
    ) -> Self:
        """Return a game over the package's own tables.

        moves: a row for each state, action and opponent action.
        view: its spaces and observations.
        start: [S], a distribution.
        masks: [S, A] and [S, B]; the second may be None. With view.to_move, [S, W] and None.
        discount: taken on trust, so values may be infinite. `discounted` checks one.
        is_own: whether nothing else uses `moves`, which then need not be copied.
        """
        game = cls.__new__(cls)
        states, actions = masks[0].shape
        shape = (states, actions, (len(moves.first) - 1) // (states * actions))
        Model.__init__(game, moves, shape, view, start, masks, is_own=is_own)
        game.discount = discount
        return game

    @property
    def players(self) -> int:
        """2 for a game, 1 for an MDP."""
        return 1 if self.view.opponent_space is None else 2

    @property
    def n_opponent_actions(self) -> int:
        """B, which is 1 in an MDP."""
        return int(self.opponent_mask.shape[1])

    @cached_property
    def onward(self) -> Rows:
        """The rows without the transitions that terminate."""
        moves = self.moves
        if self.to_move is not None:  # To leave them in, with no chance, spares half a copy.
            return Rows(moves.first, moves.successors, moves.probabilities * ~moves.ends)
        moves = moves.keep(~moves.ends)
        return Rows(moves.first, moves.successors, moves.probabilities)

    @cached_property
    def largest_reward(self) -> float:
        """The largest expected absolute reward of the available actions."""
        return float(self.reward_sizes.max(where=self.playable, initial=0.0))

    @cached_property
    def can_terminate(self) -> bool:
        """Whether any transition ends the episode."""
        return bool(self.moves.ends.any())

    @cached_property
    def longest_row(self) -> int:
        """The most transitions that follow one choice."""
        return int(self.moves.lengths.max())

    @cached_property
    def reward_sizes(self) -> Floats:
        """[S, A, B]: the expected absolute rewards."""
        return self.moves.expected_rewards(absolute=True).reshape(self.shape)

    @cached_property
    def components(self) -> Components:
        """The strongly connected components of the states."""
        if self.to_move is not None:  # Only available actions have rows, and endings stay put.
            return components(self.moves.first[:: self.shape[1]], self.moves.successors)
        return components(*self.graph.links(self.playable.ravel()))

    @property
    def is_turn_based(self) -> bool:
        """Whether at most one player has a choice in any state, as in an MDP."""
        return not ((self.mask.sum(axis=1) > 1) & (self.opponent_mask.sum(axis=1) > 1)).any()

    def q(self, values: Floats) -> Floats:
        """Return for each row, in the tables' `shape`, the reward and the discounted value to come.

        values: [S].
        """
        q, rewards = np.empty(math.prod(self.shape)), self.mean_rewards.ravel()
        values = self.discount * np.asarray(values, dtype=float)
        if values.shape != (self.n_states,):
            raise ValueError(f"values must have shape ({self.n_states},), not {values.shape}.")

        def work(part: slice) -> None:
            _back_up(self.onward.after(part.start), rewards[part], values, q[part])

        in_threads(work, len(q), least=self.onward.share(len(q)))
        return q.reshape(self.shape)

    def discounted(self, discount: float) -> Self:
        """Return the same game under another discount, sharing its tables.

        discount: in [0, 1].
        """
        return self._with(discount=self._checked(discount))

    def refuse_unbounded(self, states: Bools) -> None:
        """Raise a ValueError that names a state of unbounded value, if there is one.

        states: [S], flags for them.
        """
        if states.any():
            raise ValueError(
                "With a discount of 1 the values are unbounded: play can go on for ever from "
                f"state {self.states[int(states.argmax())]!r}, and keep paying. Use a discount "
                "below 1, or a horizon."
            )

    def facing(self, strategy: Floats, player: int) -> "MarkovGame":
        """Return the MDP that one player maximises against the other.

        strategy: [S, actions], the other player's probabilities.
        player: who is left to choose, 0 or 1. The second player's rewards change sign.
        """
        moves, view, mask = self.moves, self.view, self.opponent_mask if player else self.mask
        if self.to_move is not None:
            moves = left_to(player, self.to_move, moves, strategy, self.playable, mask.shape[1])
            view = replace(view, to_move=np.zeros_like(self.to_move))
        else:
            if player == 1:
                rows = np.arange(math.prod(self.shape)).reshape(self.shape)
                moves = moves.take(rows.transpose(0, 2, 1).ravel())
            moves = moves.mixed(np.repeat(strategy, mask.shape[1], axis=0))
        if player == 1:
            moves = replace(moves, rewards=-moves.rewards)
            view = replace(
                view, action_space=view.opponent_space or numbered_view(1, 1).action_space
            )
        view = replace(view, opponent_space=None)
        return MarkovGame.from_moves(moves, view, self.start, (mask, None), discount=self.discount)

    def _checked(self, discount: float) -> float:
        discount = checks.number("discount", discount, low=0, high=1)
        if discount == 1 and self._may_pay_for_ever():
            unpaid = self.reward_sizes.ravel() == 0
            rows = (self.playable.ravel(), self.mean_rewards.ravel(), unpaid)
            gaining, restless = self.graph.unbounded(*rows)
            # In a game it takes solving to see whether the opponent can prevent a gaining loop.
            self.refuse_unbounded(restless | (gaining & (self.n_opponent_actions == 1)))
        return discount

    def _may_pay_for_ever(self) -> bool:
        """Say whether a row pays and is sure to go on. In most games only endings pay."""
        paying = np.searchsorted(self.moves.first, np.flatnonzero(self.moves.rewards), "right")
        ending = np.searchsorted(self.moves.first, np.flatnonzero(self.moves.ends), "right")
        return not np.isin(paying, ending, kind="table").all()

    def _goal(self) -> Tree:
        return {"discount": repr(self.discount)}

    def _without_forbidden(self, moves: Moves, masks: list[Bools]) -> Moves:
        # The largest floats stand for infinity too, as after numpy.nan_to_num.
        if not max(moves.rewards.max(initial=0), -moves.rewards.min(initial=0)) > 1e300:
            return moves
        is_infinite = np.abs(moves.rewards) > 1e300
        signs = moves.totals(np.where(is_infinite, np.sign(moves.rewards), 0.0)).reshape(self.shape)
        is_void = moves.totals(is_infinite) > 0
        is_empty = (moves.lengths == 0).reshape(self.shape)
        if self.to_move is not None:
            signs *= (1 - 2 * self.to_move)[:, None, None]
        if self._has_pairs or (signs <= 0).all():
            wrong = without_forbidden(signs < 0, signs > 0, is_empty, *masks)
        else:
            wrong = signs > 0
        if wrong.any():
            at = list(checks.first_true(wrong)[: 2 + self._has_pairs])
            raise ValueError(
                f"Rewards must be finite, but rewards{at} is not, in "
                f"{self._name_row(int(wrong.argmax()))}. To forbid an action, make it pay -inf "
                "whatever the other player does, or +inf if it is the opponent's."
            )
        return moves.keep(~moves.spread(is_void))

    def __repr__(self) -> str:
        sizes = (self.n_actions, self.n_opponent_actions)[: self.players]
        actions = f"{' x '.join(map(str, sizes))} actions"
        if self.players == 2 and self.to_move is not None:
            actions = f"{' or '.join(map(str, dict.fromkeys(sizes)))} actions in turns"
        return f"MarkovGame({self.n_states} states, {actions}, discount {self.discount:g})"


@kernel
def _back_up(rows: Rows, rewards: Floats, values: Floats, q: Floats) -> None:
    for row in range(len(q)):
        q[row] = rewards[row] + row_product(rows, row, values)


def ending_in_place(moves: Moves, states: int) -> Moves:
    """Point each ending entry at the state that it leaves, for want of a final state."""
    lengths = np.diff(moves.first[:: (len(moves.first) - 1) // states])
    successors = np.repeat(np.arange(states, dtype=np.int32), lengths)
    np.copyto(successors, moves.successors, where=~moves.ends)
    return replace(moves, successors=successors)

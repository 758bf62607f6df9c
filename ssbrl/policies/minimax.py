"""The policy of a Q-function: the minimax strategy of each observation's matrix game."""

from typing import Self

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Bools, Element, Floats
from ssbrl.io.archive import Tree
from ssbrl.matrix_games.batch import equilibria
from ssbrl.policies.policy import CategoricalPolicy, batch_shape, normalised, one_hot
from ssbrl.policies.q_functions import LinearQ, NetworkQ, QFunction, action_counts


class MinimaxPolicy(CategoricalPolicy):
    """One player's side of a Q-function's games, which in an MDP is the action of highest Q.

    in_turns: whether the other player waits, with action 0, whenever this one has a choice. A
        policy is only ever told its own mask.
    """

    def __init__(self, q: QFunction, *, player: int = 0, in_turns: bool = False) -> None:
        acted = q.seats[checks.one_of("player", player, (0, 1))]
        super().__init__(q.observation_space, spaces.Discrete(1) if acted is None else acted)
        self.q, self._player, self._in_turns = q, player, in_turns

    def _chances(self, observation: Element, masks: Bools) -> Floats:
        states = self.q.encode(observation)
        q, known = self.q.games(states)
        offered = known or [np.ones((len(states), size), dtype=bool) for size in self.q.sizes]
        own, other = offered[self._player], offered[1 - self._player]
        if masks is not None and masks.size in (self._actions.size, own.size):
            own[:] = masks.reshape(-1, self._actions.size)
        if self._in_turns:
            other[:] = np.arange(other.shape[1]) == 0
        chances = minimax(q, *offered)[1 + self._player].mean(axis=0)
        return chances.reshape(
            *batch_shape(self.observation_space, observation), self._actions.size
        )

    def get_settings(self) -> Tree:
        return {"q": self.q, "player": self._player, "in_turns": self._in_turns}

    @classmethod
    def from_settings(cls, settings: Tree) -> Self:
        if "q" in settings:
            return cls(**settings)
        # Format versions 1 and 2 held the Q-function's settings among the policy's.
        seat = {name: settings.pop(name) for name in ("player", "in_turns") if name in settings}
        if "weights" in settings:
            return cls(LinearQ(**settings), **seat)
        if settings["network"] is not None:  # Its H was the whole of Q.
            *last, activation = (layers := settings["network"]["layers"])[-1]
            missing = sum(action_counts(settings["seats"])) + 1
            padded = (np.concatenate([x, np.zeros((*x.shape[:-1], missing))], -1) for x in last)
            layers[-1] = (*padded, activation)
        return cls(NetworkQ(**settings), **seat)

    def __repr__(self) -> str:
        return f"MinimaxPolicy({type(self.q).__name__}, {self._actions.size} actions)"


def minimax(
    q: Floats, mask: Bools, opponent_mask: Bools, *, even_ties: bool = True
) -> tuple[Floats, Floats, Floats]:
    """Return values [m, n] and strategies [m, n, A] and [m, n, B] for games q, [m, n, A, B].

    The masks are [n, A] and [n, B]. With `even_ties`, a game whose payoffs are all equal is played
    uniformly. Otherwise the lowest index wins a tie.
    """
    copies, states, *actions = q.shape
    if actions[1] == 1:  # A maximum, in a fraction of the time.
        payoffs = np.where(mask, q[..., 0], -np.inf)
        values, row = payoffs.max(axis=2), one_hot(payoffs.argmax(axis=2), actions[0])
        column = np.ones((copies, states, 1))
    else:
        answers = equilibria(
            np.ascontiguousarray(q).reshape(-1, *actions),
            mask=np.tile(mask, (copies, 1)),
            opponent_mask=np.tile(opponent_mask, (copies, 1)),
        )
        values = ((answers.lower + answers.upper) / 2).reshape(copies, states)
        row, column = (mix.reshape(copies, states, -1) for mix in (answers.row, answers.column))
    if even_ties:
        playable = mask[:, :, None] & opponent_mask[:, None]
        flat = (q == values[..., None, None]).all(axis=(2, 3), where=playable)[..., None]
        if flat.any():
            row = np.where(flat, normalised(mask, True), row)
            column = np.where(flat, normalised(opponent_mask, True), column)
    return values, row, column

"""An OpenSpiel game as a Gymnasium env with a pair of actions, played without enumerating it.

The observation is OpenSpiel's tensor for the player who moves, and then whether that is the second
player, which most tensors leave out: as one more plane of a board, or else as the last entry of a
flat vector. Where both players are given the same tensor, their planes change places on the second
player's turn, so that what is learnt in one seat serves in both.
"""

import math
import sys
from collections import deque
from collections.abc import Iterator
from itertools import count, product
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Ints, ResetResult, StepResult
from ssbrl.interaction.mask_forms import as_decoded
from ssbrl.spaces import MAX_TABLE_ENTRIES, Points

if TYPE_CHECKING:
    from pyspiel import Game, State

CHANCE, BOTH, NOBODY = -1, -2, -4  # OpenSpiel's numbers for who is to move
_TRIAL_MOVES = 200  # of random play, which show whose pieces each plane holds
MAX_STATES, _MOST_MOVES = 100_000, 500_000  # after which enumerating gives up, within seconds
# By game, since an env is built anew at each call that is given one.
_exchanges: dict[str, Ints] = {}
_listings: dict[str, Points | None] = {}


class OpenSpielEnv(gym.Env[Any, Any]):
    """A step is one move, or one of each player if they move at once, and then those of chance.

    As in PettingZoo's games, a player who waits has action 0 alone, and an illegal move loses.

    state: OpenSpiel's own, as play stands.
    """

    players, discount = 2, 1.0

    def __init__(self, game: "Game") -> None:
        self.game = loaded(game)
        if not self.game.get_type().provides_observation_tensor:
            raise ValueError(
                f"{game} has no observation tensor to learn from. If it is small, pass "
                "ModelEnv(from_openspiel(game))."
            )
        self.state, self._paid = self.game.new_initial_state(), 0.0
        self._observe, self._actions = Observer(self.game), self.game.num_distinct_actions()
        self.observation_space = spaces.Box(-np.inf, np.inf, self._observe.shape, np.float32)
        vars(self.observation_space)["reachable"] = self._observe.reachable
        self.action_space = spaces.Tuple([spaces.Discrete(self._actions) for _ in range(2)])
        self._waiting = self._mask([0])
        self._mover, self._legal = NOBODY, (list[int](), list[int]())

    def reset(self, *, seed: int | None = None, options: Any = None) -> ResetResult:
        super().reset(seed=seed)
        self.state, self._paid = self.game.new_initial_state(), 0.0
        return self._shown()

    def step(self, action: Any) -> StepResult:
        state, mover, legal = self.state, self._mover, self._legal
        if mover >= 0 and action[mover] in legal[mover]:
            state.apply_action(action[mover])
        elif mover == BOTH and action[0] in legal[0] and action[1] in legal[1]:
            state.apply_actions(list(action))
        elif mover == NOBODY:
            raise gym.error.ResetNeeded("No episode is in progress. Call reset() before step().")
        else:
            return self._forfeit(mover if mover >= 0 else int(action[0] in legal[0]))
        observation, info = self._shown()
        before, self._paid = self._paid, state.player_return(0)
        return observation, self._paid - before, self._mover == NOBODY, False, info

    def _forfeit(self, loser: int) -> StepResult:
        observation, info = self._shown()
        self._mover, total = NOBODY, self.game.max_utility() if loser else self.game.min_utility()
        return observation, total - self._paid, True, False, info

    def _shown(self) -> ResetResult:
        state = self.state
        while (mover := state.current_player()) == CHANCE:
            state.apply_action(_drawn(state, self.np_random))
        self._mover, masks = mover, [self._waiting, self._waiting]
        for seat in (mover,) if mover >= 0 else (0, 1) if mover == BOTH else ():
            self._legal[seat][:] = state.legal_actions(seat) or [0]
            masks[seat] = self._mask(self._legal[seat])
        return self._observe(state, mover), {"action_mask": tuple(masks)}

    def _mask(self, legal: list[int]) -> Ints:
        flags = bytearray(self._actions)
        for action in legal:
            flags[action] = 1
        return as_decoded(flags)


class Observer:
    """Makes the observation of a state, given who is to move."""

    def __init__(self, game: "Game") -> None:
        from open_spiel.python.observation import make_observation

        self._game, self._buffer = game, make_observation(game)
        planes, *board = game.observation_tensor_shape()
        size = self._buffer.tensor.size
        self.shape = (planes + 1, *board) if len(board) == 2 else (size + 1,)
        if (name := str(game)) not in _exchanges:
            _exchanges[name] = _exchanged(game)
        # The entries past the tensor's own repeat it, to be overwritten by the turn.
        self._orders = [np.resize(x, self.shape) for x in (np.arange(size), _exchanges[name])]

    def __call__(self, state: "State", mover: int) -> np.ndarray:
        seat = 1 if mover == 1 else 0
        self._buffer.set_from(state, seat)
        observation = self._buffer.tensor[self._orders[seat]]
        observation[-1] = seat
        return observation

    def reachable(self) -> Points | None:
        """Return every observation that can occur, if a table can hold them."""
        if (name := str(self._game)) not in _listings:
            _listings[name] = self._listed()
        return _listings[name]

    def _listed(self) -> Points | None:
        game = self._game
        entries = game.num_distinct_actions() ** 2 + math.prod(self.shape)
        most = min(MAX_STATES, MAX_TABLE_ENTRIES // entries)
        waiting, moves = deque([iter([game.new_initial_state()])]), count()
        met: set[tuple[bytes, str]] = set()
        while waiting:
            for state in waiting.popleft():
                if len(met) > most or next(moves) > _MOST_MOVES:
                    return None
                if (mover := state.current_player()) == CHANCE:
                    waiting.appendleft(_children(state, mover))
                # The text tells apart some states that the tensor does not.
                elif (key := (self(state, mover).tobytes(), str(state))) not in met:
                    met.add(key)
                    waiting.append(_children(state, mover))
        rows = sorted({row for row, _ in met})
        return Points(np.frombuffer(b"".join(rows), np.float32).reshape(-1, *self.shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return Observer, (self._game,)


def is_openspiel(thing: object) -> bool:
    """Return whether something is a pyspiel.Game, without importing OpenSpiel."""
    return isinstance(thing, getattr(sys.modules.get("pyspiel"), "Game", ()))


def is_state(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("pyspiel"), "State", ()))


def view_of(state: "State", space: spaces.Space[Any]) -> tuple[np.ndarray, list[int] | None]:
    """Return what the env would show of a state, and the mask if a single player is to move."""
    observe, mover = Observer(game := state.get_game()), state.current_player()
    if space.shape != observe.shape:
        raise ValueError(
            f"This policy was not learnt by playing {game}, whose observations have the shape "
            f"{observe.shape}. Pass an element of its own space, {space}."
        )
    if mover in (CHANCE, NOBODY):
        raise ValueError("No player is to move in this state: chance is, or the game is over.")
    return observe(state, mover), None if mover == BOTH else state.legal_actions_mask()


def loaded(game: "Game | str") -> "Game":
    """Return a game, given itself or its name, if it is a zero-sum Markov game."""
    pyspiel = checks.optional_library("pyspiel", "openspiel")
    if isinstance(game, str):
        # OpenSpiel would answer an unknown name by printing all of its own.
        if game.partition("(")[0] not in pyspiel.registered_names():
            raise ValueError(f"OpenSpiel has no game {game!r}. See pyspiel.registered_names().")
        try:
            game = pyspiel.load_game(game)
        except pyspiel.SpielError as error:
            raise ValueError(f"OpenSpiel cannot load {game!r}: {error}") from None
    if not isinstance(game, pyspiel.Game):
        raise ValueError(f"Expected an OpenSpiel game or its name, but got {game!r}.")
    kind, kinds = game.get_type(), pyspiel.GameType
    for holds, rule in (
        (game.num_players() == 2, "two players"),
        (kind.utility in (kinds.Utility.ZERO_SUM, kinds.Utility.CONSTANT_SUM), "zero-sum payoffs"),
        (kind.information != kinds.Information.IMPERFECT_INFORMATION, "no hidden information"),
        (kind.chance_mode != kinds.ChanceMode.SAMPLED_STOCHASTIC, "listed chance outcomes"),
    ):
        if not holds:
            raise ValueError(f"A Markov game has {rule}, which is not true of {game}.")
    return game


def _exchanged(game: "Game") -> Ints:
    """Return the order of a tensor's entries that puts each player's planes in the other's place.

    A plane is a player's if only that player's moves add to it. Beside the turn, any
    order tells the same, so a wrong guess loses nothing.
    """
    shape, rng = game.observation_tensor_shape(), np.random.default_rng(0)
    order = np.arange(game.observation_tensor_size()).reshape(shape[0], -1)
    if len(shape) == 1 or game.get_type().dynamics.name != "SEQUENTIAL":
        return order.ravel()
    adds, state = np.zeros((2, len(order)), dtype=bool), game.new_initial_state()
    for _ in range(_TRIAL_MOVES):
        if state.is_terminal():
            state = game.new_initial_state()
        if (mover := state.current_player()) == CHANCE:
            state.apply_action(_drawn(state, rng))
            continue
        if (before := state.observation_tensor(0)) != state.observation_tensor(1):
            return order.ravel()  # The game shows each player its own side already.
        state.apply_action(rng.choice(state.legal_actions()))
        adds[mover] |= np.greater(state.observation_tensor(0), before)[order].any(axis=1)
    first, second = adds & ~adds[::-1]
    if first.sum() == second.sum():
        order[first], order[second] = order[second], order[first]
    return order.ravel()


def _children(state: "State", mover: int) -> Iterator["State"]:
    if mover != BOTH:
        yield from map(state.child, state.legal_actions())
        return
    for pair in product(*(state.legal_actions(seat) or [0] for seat in (0, 1))):
        (child := state.clone()).apply_actions(list(pair))
        yield child


def _drawn(state: "State", rng: np.random.Generator) -> int:
    """Return a move of chance."""
    left = rng.random()
    for outcome, chance in state.chance_outcomes():  # noqa: B007 (rounding may leave the last)
        if (left := left - chance) < 0:
            break
    return outcome

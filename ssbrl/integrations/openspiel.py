"""OpenSpiel's games of perfect information as Markov games."""

from array import array
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import product, repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ssbrl import checks
from ssbrl.errors import NoModelError
from ssbrl.interaction.openspiel_env import BOTH, CHANCE, MAX_STATES, NOBODY, loaded
from ssbrl.models import MarkovGame
from ssbrl.models.declaration import check_size
from ssbrl.models.markov_game import ending_in_place
from ssbrl.models.model import numbered_view
from ssbrl.models.moves import Moves
from ssbrl.models.problems import can_outlast
from ssbrl.solvers.turns import settles_within
from ssbrl.spaces import MAX_TABLE_ENTRIES

if TYPE_CHECKING:
    from pyspiel import Game, State


def from_openspiel(
    game: "Game | str", *, discount: float = 1.0, clock: bool = False, max_states: int = MAX_STATES
) -> MarkovGame:
    """Return the model of a two-player zero-sum game of perfect information. Player 0 maximises.

    game: a pyspiel game, or its name with any parameters, as for pyspiel.load_game. Its players may
        move at once or in turns, and chance may take part.
    discount: of the model, from 0 to 1. Chance's moves take no time.
    clock: whether a state includes the number of moves made. Without it, states are told apart by
        str(state), which may leave the game's time limit out.
    max_states: the most states to enumerate before giving up.

    Actions keep OpenSpiel's numbers, and the illegal ones are masked. The model's `.states` holds
    each str(state) or, with `clock`, each (str(state), moves). Where that does not say whose turn
    it is, the player comes last. Where it is found to leave out more, they are each history_str().

    >>> ssbrl.solve(ssbrl.from_openspiel("tic_tac_toe")).value
    0.0
    """
    discount = checks.number("discount", discount, low=0, high=1)
    game, clock = loaded(game), checks.one_of("clock", clock, (False, True))
    max_states = checks.whole_number("max_states", max_states)
    walk = _Walk(game, str, clock, max_states)
    if not clock and not walk.endings.isdisjoint(text for text, _, _ in walk.keys):
        raise NoModelError(
            f"{game} runs out of time in states that str(state) does not tell from live ones. "
            "Pass clock=True, or give the game a longer horizon."
        )
    if (forgetful := walk.forgetful_state()) is not None:
        try:
            walk = _Walk(game, lambda state: state.history_str(), False, max_states)
        except NoModelError as error:
            raise NoModelError(
                f"In {game}, what follows {forgetful!r} depends on how play got there, so each "
                f"history is a state. {error}"
            ) from None
    model, limit = walk.model().discounted(0.0), game.max_game_length()
    # Where play was seen to go on past it, the longest game is only misstated.
    is_timed = not clock and discount == 1 and walk.depth < limit and can_outlast(model, limit)
    if is_timed and not (walk.has_turns and settles_within(model, limit)):
        raise NoModelError(
            f"Play in {game} can last until its time limit, which str(state) leaves out. Pass a "
            "discount below 1 to ignore the limit, or clock=True to count the moves."
        )
    return model.discounted(discount)


class _Entries(NamedTuple):
    """What can follow one state: for each entry, the row that it belongs to and the rest."""

    rows: list[int]
    chances: list[float]
    states: list["State"]
    players: list[int]
    rewards: list[float]


class _Walk:
    """Enumerates a game breadth first. A state's key is its text, its mover and the clock."""

    def __init__(
        self, game: "Game", text_of: Callable[["State"], str], clock: bool, max_states: int
    ) -> None:
        self._game, self._text_of, self._clock, self._max_states = game, text_of, clock, max_states
        self._actions = game.num_distinct_actions()
        self.has_turns = game.get_type().dynamics.name == "SEQUENTIAL"
        self._width = self._actions ** (2 - self.has_turns)
        self.keys: list[tuple[str, int, int]] = []
        self.endings: set[str] = set()  # the texts of those that a time limit may have caused
        self._numbers: dict[tuple[str, int, int], int] = {}  # -1 for an ending
        self._waiting: deque[tuple[State, int]] = deque()
        self._twins: dict[int, State] = {}  # for a state's number, the last other way to it
        self._first, self._rows, self._successors = [0], array("i"), array("i")
        self._chances, self._rewards = array("d"), array("d")

        start = _after([0], [game.new_initial_state()], 0.0)
        self._start = (self._numbered(start, 0), start.chances)
        if min(self._start[0]) < 0:
            raise NoModelError(f"{game} can be over before anyone has moved.")
        while self._waiting:
            state, self.depth = self._waiting.popleft()
            if self._twins.get(number := len(self._first) - 1) is state:
                del self._twins[number]
            entries = self._entries(state)
            self._successors.fromlist(self._numbered(entries, self.depth + 1))
            self._rows.fromlist(entries.rows)
            self._chances.fromlist(entries.chances)
            self._rewards.fromlist(entries.rewards)
            self._first.append(len(self._rows))

    def model(self) -> MarkovGame:
        """Return the game's tables, still without a discount."""
        states, actions = len(self.keys), self._actions
        rows = np.repeat(np.arange(states) * self._width, np.diff(self._first)) + self._rows
        lengths = np.bincount(rows, minlength=states * self._width)
        ends = np.asarray(self._successors) < 0
        moves = Moves.from_lengths(lengths, self._successors, self._chances, ends, self._rewards)
        filled = (lengths > 0).reshape(states, actions, -1)
        del rows, lengths  # Each may take hundreds of megabytes.
        view = numbered_view(states, actions, replies=actions, states=self._names())
        if self.has_turns:
            view = replace(view, to_move=np.array([key[1] for key in self.keys], np.int8))
        masks = (filled.any(axis=2), None if self.has_turns else filled.any(axis=1))
        start = np.bincount(*self._start, minlength=states)
        return MarkovGame.from_moves(ending_in_place(moves, states), view, start, masks)

    def forgetful_state(self) -> str | None:
        """Return the text of a state that plays otherwise when it is reached in another way."""
        for number, twin in self._twins.items():
            if number < 0:
                continue
            own, entries = slice(*self._first[number : number + 2]), self._entries(twin)
            keys = self._keys(entries, self.keys[number][2] + 1)
            successors = [-1 if key[1] == NOBODY else self._numbers.get(key) for key in keys]
            known = (self._rows, self._successors, self._chances)
            # Returns add up along a history, and so round differently.
            if [each[own].tolist() for each in known] != [
                entries.rows,
                successors,
                entries.chances,
            ] or any(
                abs(x - y) > 1e-9 for x, y in zip(self._rewards[own], entries.rewards, strict=True)
            ):
                return self.keys[number][0]
        return None

    def _entries(self, state: "State") -> _Entries:
        paid = state.player_return(0)
        if self.has_turns:
            actions = sorted(state.legal_actions())
            return _after(actions, list(map(state.child, actions)), paid)
        if state.current_player() != BOTH:
            raise NoModelError(
                f"In {self._game} the players do not always move at once: {str(state)!r}."
            )
        pairs = list(product(sorted(state.legal_actions(0)), sorted(state.legal_actions(1))))
        children = list(map(type(state).clone, repeat(state, len(pairs))))
        deque(map(type(state).apply_actions, children, pairs), maxlen=0)
        return _after([action * self._actions + reply for action, reply in pairs], children, paid)

    def _keys(self, entries: _Entries, moves: int) -> list[tuple[str, int, int]]:
        texts = map(self._text_of, entries.states)
        return list(zip(texts, entries.players, repeat(moves * self._clock)))

    def _numbered(self, entries: _Entries, moves: int) -> list[int]:
        """Return the numbers of some states, and keep those that are new."""
        keys = self._keys(entries, moves)
        try:
            numbers = list(map(self._numbers.__getitem__, keys))
        except KeyError:
            for key, state in zip(keys, entries.states, strict=True):
                if key not in self._numbers:
                    self._meet(key, state, moves)
            numbers = list(map(self._numbers.__getitem__, keys))
        if self.has_turns:
            self._twins.update(zip(numbers, entries.states, strict=True))
        return numbers

    def _meet(self, key: tuple[str, int, int], state: "State", moves: int) -> None:
        if key[1] == NOBODY:
            self._numbers[key] = -1
            if not self.has_turns or moves >= self._game.max_game_length():
                self.endings.add(key[0])
            return
        self._numbers[key] = len(self.keys)
        self.keys.append(key)
        self._waiting.append((state, moves))
        check_size(len(self.keys), self._max_states)
        if len(self.keys) * self._width > MAX_TABLE_ENTRIES:
            columns = "actions" if self.has_turns else "pairs of actions"
            raise NoModelError(
                f"With {self._actions:,} actions a side, {self._game} is past the limit of "
                f"{MAX_TABLE_ENTRIES:,} states times {columns}. "
                "Choose smaller parameters for it."
            )

    def _names(self) -> list[Hashable]:
        names = [(text, moves) if self._clock else (text,) for text, _, moves in self.keys]
        if len(set(names)) < len(names):
            return [(*name, key[1]) for name, key in zip(names, self.keys, strict=True)]
        return [name if self._clock else name[0] for name in names]


def _after(rows: list[int], states: list["State"], paid: float) -> _Entries:
    """Return the entries of rows that lead to some states, once chance has moved."""
    kind = type(states[0])  # Binding a method to each state would take as long as calling it.
    chances, players = [1.0] * len(rows), list(map(kind.current_player, states))
    if CHANCE in players:
        pairs = zip(rows, states, strict=True)
        settled = [(row, *each) for row, state in pairs for each in _settled(state, 1.0)]
        rows, chances, states = map(list, zip(*settled, strict=True))
        players = list(map(kind.current_player, states))
    rewards = [total - paid for total in map(kind.player_return, states, repeat(0))]
    return _Entries(rows, chances, states, players, rewards)


def _settled(state: "State", chance: float) -> Iterator[tuple[float, "State"]]:
    """Yield the states that chance may lead to, with their probabilities."""
    if not state.is_chance_node():
        yield chance, state
        return
    for outcome, probability in state.chance_outcomes():
        if probability > 0:
            yield from _settled(state.child(outcome), chance * probability)

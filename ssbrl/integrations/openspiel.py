"""OpenSpiel's simultaneous-move games as Markov games."""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from ssbrl import checks
from ssbrl.errors import NoModelError
from ssbrl.models import End, MarkovGame
from ssbrl.models.problems import can_outlast
from ssbrl.spaces import MAX_TABLE_ENTRIES

if TYPE_CHECKING:
    from pyspiel import Game, State

MAX_STATES = 100_000
_END = End()
Entries = list[tuple[float, Hashable, float]]


def from_openspiel(
    game: "Game | str", *, discount: float = 1.0, clock: bool = False, max_states: int = MAX_STATES
) -> MarkovGame:
    """Return the model of a two-player zero-sum game of simultaneous moves. Player 0 maximises.

    game: a pyspiel game, or its name with any parameters, as for pyspiel.load_game.
    discount: of the model, from 0 to 1.
    clock: whether a state includes the number of moves made. Without it, states are told apart by
        str(state), which may leave the game's time limit out.
    max_states: the most states to enumerate before giving up.

    Actions keep OpenSpiel's numbers, and the illegal ones are masked. The model's `.states` holds
    each str(state) or, with `clock`, each (str(state), moves).

    >>> ssbrl.from_openspiel("matrix_rps").n_actions
    3
    """
    discount = checks.number("discount", discount, low=0, high=1)
    game = _loaded(game)
    walk = _Walk(game, checks.one_of("clock", clock, (False, True)))
    actions = game.num_distinct_actions()
    # Enumerated under any discount below 1, since endless play has its own remedy here.
    model = MarkovGame.from_step(
        walk.start, walk.step, actions, 0.0, opponent_actions=actions, max_states=max_states
    )
    if not clock and not walk.endings.isdisjoint(model.states):
        raise NoModelError(
            f"{game} runs out of time in states that str(state) does not tell from live ones. "
            "Pass clock=True, or give the game a longer horizon."
        )
    if not clock and discount == 1 and can_outlast(model, game.max_game_length()):
        raise NoModelError(
            f"Play in {game} can last until its time limit, which str(state) leaves out. Pass a "
            "discount below 1 to ignore the limit, or clock=True to count the moves."
        )
    return model.discounted(discount)


class _Walk:
    """Gives the start and the steps of a game. It keeps a pyspiel state only until its turn."""

    def __init__(self, game: "Game", clock: bool) -> None:
        self._game, self._clock = game, clock
        self._waiting: dict[Hashable, State] = {}
        self._entries = lru_cache(1)(self._expand)  # A state's actions are asked about in a row.
        self.endings: set[str] = set()
        self.start: dict[Hashable, float] = {}
        for chance, state in _settled(game.new_initial_state(), 1.0):
            name = self._meet(state, 0)
            self.start[name] = self.start.get(name, 0.0) + chance

    def step(self, name: Hashable, action: int, reply: int) -> Entries | None:
        return self._entries(name).get((action, reply))

    def _expand(self, name: Hashable) -> dict[tuple[int, int], Entries]:
        state, self._waiting[name] = self._waiting[name], None
        if not state.is_simultaneous_node():
            raise NoModelError(f"In {self._game} the players do not always move at once: {name!r}.")
        moves, paid = name[1] + 1 if isinstance(name, tuple) else 0, state.player_return(0)
        entries, replies = {}, state.legal_actions(1)
        for action in state.legal_actions(0):
            for reply in replies:
                child = state.clone()
                child.apply_actions([action, reply])
                entries[action, reply] = [
                    (chance, self._meet(each, moves), each.player_return(0) - paid)
                    for chance, each in _settled(child, 1.0)
                ]
        return entries

    def _meet(self, state: "State", moves: int) -> Hashable:
        """Return a state's name, and keep the state if it is new."""
        if state.is_terminal():
            self.endings.add(str(state))
            return _END
        name = (str(state), moves) if self._clock else str(state)
        if name not in self._waiting:
            self._waiting[name] = state
            actions = self._game.num_distinct_actions()
            if len(self._waiting) * actions**2 > MAX_TABLE_ENTRIES:
                raise NoModelError(
                    f"With {actions:,} actions a side, {self._game} is past the limit of "
                    f"{MAX_TABLE_ENTRIES:,} states times pairs of actions. Choose smaller "
                    "parameters for it."
                )
        return name


def _settled(state: "State", chance: float) -> Iterator[tuple[float, "State"]]:
    """Yield the states that chance may lead to, with their probabilities."""
    if not state.is_chance_node():
        yield chance, state
        return
    for outcome, probability in state.chance_outcomes():
        yield from _settled(state.child(outcome), chance * probability)


def _loaded(game: "Game | str") -> "Game":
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
        (kind.dynamics == kinds.Dynamics.SIMULTANEOUS, "simultaneous moves"),
        (kind.utility in (kinds.Utility.ZERO_SUM, kinds.Utility.CONSTANT_SUM), "zero-sum payoffs"),
        (kind.information != kinds.Information.IMPERFECT_INFORMATION, "no hidden information"),
        (kind.chance_mode != kinds.ChanceMode.SAMPLED_STOCHASTIC, "listed chance outcomes"),
    ):
        if not holds:
            raise ValueError(f"A Markov game has {rule}, which is not true of {game}.")
    return game

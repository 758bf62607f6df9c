"""What a log over countable states has tried, and what it never did."""

from dataclasses import dataclass, field

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Element, Ints
from ssbrl.data.counts import Counts
from ssbrl.interaction.signature import Signature
from ssbrl.spaces import Index, table_shape


@dataclass(frozen=True, eq=False)
class Coverage:
    """What a log has tried.

    counts: [S, A], or [S, A, B] for a game.
    fraction: the share of the available entries that were logged, terminal states aside.
    unseen: (state, action) for each action that was never logged in a state where others were.
    unvisited: the states that were entered, without terminating, but never acted in.
    opponent_unseen: like `unseen`, for the opponent.
    """

    counts: Ints = field(repr=False)
    fraction: float
    unseen: list[tuple[Element, Element]]
    unvisited: list[Element]
    opponent_unseen: list[tuple[Element, Element]]

    def __str__(self) -> str:
        gaps = {
            "Never logged, as (state, action)": self.unseen,
            "Never logged for the opponent": self.opponent_unseen,
            "Entered but never acted in": self.unvisited,
        }
        lines = (f"\n{title}: {checks.listing(items)}." for title, items in gaps.items() if items)
        share = f"The log covers {self.fraction:.1%} of the choices in the states that it reaches."
        return share + "".join(lines)


def coverage_of(counts: Counts, signature: Signature) -> Coverage:
    states = Index(signature.observation_space)
    seats = [Index(signature.action_space), Index(signature.opponent_space or spaces.Discrete(1))]
    tries = counts.table(counts.tries.astype(np.int64))
    available = counts.masks[0][:, :, None] & counts.masks[1][:, None, :]
    whole = counts.spread(tries, table_shape(states, *seats)[0], 0)

    def untried(player: int) -> list[tuple[Element, Element]]:
        missing = counts.masks[player] & (counts.taken(player) == 0) & (counts.visits[:, None] > 0)
        return [
            (_label(states, int(counts.states[state])), _label(seats[player], action))
            for state, action in np.argwhere(missing).tolist()
        ]

    return Coverage(
        whole[:, :, 0] if signature.opponent_space is None else whole,
        float((tries > 0)[available].mean()),
        untried(0),
        [_label(states, state) for state in counts.states[counts.visits == 0].tolist()],
        untried(1),
    )


def _label(index: Index, number: int) -> Element:
    element = index.element(number)
    return tuple(element.tolist()) if isinstance(element, np.ndarray) else element

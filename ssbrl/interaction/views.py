"""What play shows of a game's observations: hidden information, turns, and each seat's own view."""

from collections.abc import Hashable, Mapping

import numpy as np

from ssbrl.aliases import Element, Env

# Asking for the other agent's view slows an env, so only this many steps of each are checked.
CHECKED_STEPS = 20_000


class ViewCheck:
    """Refuses a game once the same view of one agent has gone with two views of the other."""

    def __init__(self) -> None:
        self._others: dict[Hashable, Hashable] = {}
        self._movers: dict[Hashable, Hashable] = {}
        self.steps_left = CHECKED_STEPS

    def check(self, agent: Hashable, known: Element, other_view: Element) -> None:
        """Note what the other agent saw, while one that had to act knew `known`."""
        other = view_key(other_view)
        if self._others.setdefault((agent, view_key(known)), other) != other:
            raise ValueError(
                f"This game has hidden information: what {agent!r} observes does not determine "
                "what the other agent does. ssbrl solves games in which both see the whole state. "
                "Show it to both, each from its own side if you like."
            )

    def check_turn(self, mover: Hashable, view: Element) -> None:
        """Refuse a view at which both have had to move: its value would have either sign."""
        if self._movers.setdefault(view_key(view), mover) != mover:
            raise ValueError(
                f"An observation must show whose turn it is, but both agents have had to move at "
                f"{view!r}. Add the agent's index to what `observe` returns. If they really "
                "move at once, pass the env's parallel form."
            )


def view_for(policy: object, seat: int, env: Env, observation: Element) -> Element:
    """Return what a seat's policy is shown, where the agents of a game see it from two sides.

    A learner of the whole game knows its states by the first agent's view, in both seats. Any other
    policy has a true `reads_own_view`.
    """
    if seat and getattr(policy, "reads_own_view", False):
        own = getattr(env.unwrapped, "second_view", None)
        return observation if own is None else own
    return observation


def view_key(view: Element) -> Hashable:
    """Return a small value that equal observations share."""
    if isinstance(view, np.ndarray):
        return hash((view + 0).tobytes()) if view.ndim else view.item()  # + 0 makes -0.0 0.0
    if isinstance(view, Mapping):
        return tuple(view_key(view[key]) for key in sorted(view))
    return tuple(map(view_key, view)) if isinstance(view, tuple | list) else view

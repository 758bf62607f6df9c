"""What an outcome function is shown."""

from typing import Any, NamedTuple, NoReturn

from ssbrl.aliases import Element, Floats, Info


class Transition(NamedTuple):
    observation: Element
    action: Element
    reward: float | Floats
    next_observation: Element


class UntrackedError(BaseException):
    """An outcome function read something that a model under construction does not keep.

    It is no Exception, so that the function cannot catch it by accident and answer wrongly.
    """


class Episode:
    """A finished episode. Exactly one of `terminated` and `truncated` is true.

    observation: the inner env's last one.
    terminated: whether the inner env ended it, and not a time limit.
    facts: whichever of the other attributes are known, by name.
    """

    start: Element  # the inner env's first observation
    total_reward: float | Floats  # undiscounted, and rounded to nine decimals
    length: int
    info: Info  # the last step's
    trajectory: list[Transition]

    def __init__(self, observation: Element, terminated: bool, facts: dict[str, Any]) -> None:
        self.observation, self.terminated, self.truncated = observation, terminated, not terminated
        vars(self).update(facts)

    def __getattr__(self, name: str) -> NoReturn:
        if name == "trajectory":
            raise ValueError("An episode has a trajectory only with WithOutcomes(record=True).")
        if name in Episode.__annotations__:
            raise UntrackedError(name)
        raise AttributeError(f"An Episode has no attribute {name!r}.")

    def __repr__(self) -> str:
        return f"Episode(observation={self.observation!r}, terminated={self.terminated})"

"""What an outcome function is shown."""

from typing import Any, NamedTuple

from ssbrl.aliases import Element, Info


class Transition(NamedTuple):
    observation: Element
    action: Element
    reward: float
    next_observation: Element


class UntrackedError(BaseException):
    """An outcome function read something that a model under construction does not keep.

    It is no Exception, so that the function cannot catch it by accident and answer wrongly.
    """


class Episode:
    """A finished episode. Exactly one of `terminated` and `truncated` is true.

    observation: the inner env's last one.
    terminated: whether the inner env ended it, and not a time limit.
    facts: whichever of total_reward, length, info and trajectory are known, by name.
    """

    def __init__(self, observation: Element, terminated: bool, facts: dict[str, Any]) -> None:
        self.observation, self.terminated, self.truncated = observation, terminated, not terminated
        self._facts = facts

    @property
    def total_reward(self) -> float:
        """The undiscounted return, rounded to nine decimals."""
        return self._fact("total_reward")

    @property
    def length(self) -> int:
        """The number of steps."""
        return self._fact("length")

    @property
    def info(self) -> Info:
        """The last step's."""
        return self._fact("info")

    @property
    def trajectory(self) -> list[Transition]:
        """Every step, as (observation, action, reward, next_observation)."""
        if "trajectory" not in self._facts:
            raise ValueError(
                "An episode has a trajectory only with WithOutcomes(..., record=True)."
            )
        return self._facts["trajectory"]

    def _fact(self, name: str) -> Any:
        if name not in self._facts:
            raise UntrackedError(name)
        return self._facts[name]

    def __repr__(self) -> str:
        return f"Episode(observation={self.observation!r}, terminated={self.terminated})"

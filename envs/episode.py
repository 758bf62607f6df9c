"""What an outcome function is shown."""

from typing import Any, NamedTuple


class Transition(NamedTuple):
    observation: Any
    action: Any
    reward: float
    next_observation: Any


class UntrackedError(BaseException):
    """An outcome function read something that a model under construction does not keep.

    It is no Exception, so that the function cannot catch it by accident and answer wrongly.
    """


class Episode:
    """A finished episode. Exactly one of `terminated` and `truncated` is true.

    observation: the inner env's last one.
    """

    def __init__(self, observation: Any, terminated: bool, facts: dict[str, Any]) -> None:
        self.observation, self.terminated, self.truncated = observation, terminated, not terminated
        self._facts = facts

    @property
    def total_reward(self) -> float:
        return self._fact("total_reward")

    @property
    def length(self) -> int:
        return self._fact("length")

    @property
    def info(self) -> dict[str, Any]:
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

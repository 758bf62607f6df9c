"""What `train` asks of an agent: to start a Run, which it then advances a chunk at a time."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from ssbrl.io.archive import Tree
from ssbrl.judges import Judge
from ssbrl.metrics import exploitability
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies import Policy

Row: TypeAlias = dict[str, Any]


class Learner(Protocol):
    """What every Run needs of its agent."""

    preference: Any

    @property
    def policy(self) -> Any: ...

    def forget_policies(self) -> None: ...


@dataclass(frozen=True)
class Plan:
    """The arguments of `train` that a Run has to honour."""

    steps: int | None
    iterations: int | None
    seed: int | None
    compiled: bool | None
    resumable: bool  # whether Run.state will be called
    resumed: Tree | None  # what Run.state returned, if this run continues from a checkpoint

    def required_steps(self) -> int:
        """Return the budget of an agent that learns by playing."""
        if self.steps is None or self.iterations is not None:
            raise ValueError(
                "This agent learns by playing, so its budget is steps, not iterations: "
                "train(agent, env, steps=100_000)."
            )
        return self.steps

    def check_resumed(self, key: str, value: object, culprit: str) -> None:
        """Refuse a checkpoint whose run has another value under a key of its state."""
        if self.resumed is not None and self.resumed.get(key) != value:
            raise ValueError(
                f"The checkpoint is from a run with other settings ({culprit}). It was left as it "
                "is. Pass what that run was given, or choose another checkpoint path."
            )


class Run:
    """One call of `train`. Its results must not depend on where `advance` is asked to pause."""

    unit = "steps"
    evaluations = 50  # how many rows the history gets by default
    compiled = False
    verdict: str | None = None  # set to end the run early, as in "converged"

    def __init__(self, agent: Learner, budget: int, model: OutcomeMDP | MarkovGame | None) -> None:
        self.agent, self.budget, self.model = agent, budget, model
        self.done = 0

    def advance(self, until: int) -> None:
        """Learn until `done` reaches `until`, or there is a verdict."""
        raise NotImplementedError

    def ending(self) -> str:
        """Return the history's status when the budget is spent without a verdict."""
        return "finished"

    def measure(self) -> Row:
        """Return the columns of a row of the history."""
        row: Row = {}
        if isinstance(judge := self.agent.preference, Judge):
            row["asked"] = judge.asked
            if isinstance(model := self.model, OutcomeMDP):
                self.model = model.preferring(judge.preference)
        if self.model is not None and is_measurable(self.agent.policy):
            row["exploitability"] = exploitability(self.model, self.agent.policy)
        return row

    def state(self) -> Tree:
        """Return what a later Run needs, beside the agent's own state and `done`, to go on."""
        return {}

    def reopen(self, rows: list[Row]) -> None:
        """Called when a checkpoint's run is to go on, with the rows of its history."""

    def finish(self) -> None:
        """Called when the budget is spent or there is a verdict, to refuse a hollow result."""

    def close(self) -> None:
        """Release what the run holds, however it ended."""


def is_measurable(policy: object) -> bool:
    """Say whether a policy shows its probabilities, as a user's own `predict` does not."""
    return isinstance(policy, Policy) or not hasattr(policy, "predict")

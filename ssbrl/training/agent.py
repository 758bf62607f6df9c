"""What `train` asks of an agent: to start a Run, which it then advances a chunk at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ssbrl import checks
from ssbrl.interaction.signature import Signature
from ssbrl.io.archive import Savable, Tree
from ssbrl.metrics import exploitability
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies import Policy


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


class Run:
    """One call of `train`. Its results must not depend on where `advance` is asked to pause."""

    unit = "steps"
    evaluations = 50  # how many rows the history gets by default
    compiled = False
    verdict: str | None = None  # set to end the run early, as in "converged"

    def __init__(self, agent: "Agent", budget: int, model: OutcomeMDP | MarkovGame | None) -> None:
        self.agent, self.budget, self.model = agent, budget, model
        self.done = 0

    def advance(self, until: int) -> None:
        """Learn until `done` reaches `until`, or there is a verdict."""
        raise NotImplementedError

    def ending(self) -> str:
        """Return the history's status when the budget is spent without a verdict."""
        return "finished"

    def measure(self) -> dict[str, Any]:
        """Return the columns of a row of the history."""
        if self.model is None:
            return {}
        return {"exploitability": exploitability(self.model, self.agent.policy)}

    def state(self) -> Tree:
        """Return what a later Run needs, beside the agent's own state and `done`, to go on."""
        return {}

    def finish(self) -> None:
        """Called when the budget is spent or there is a verdict, to refuse a hollow result."""

    def close(self) -> None:
        """Release what the run holds, however it ended."""


class Agent(Savable):
    """A learner. It keeps the signature of its problem, and never the problem itself."""

    def __init__(self, signature: Signature, seed: int | None) -> None:
        self.signature = signature
        self.seed = checks.optional_seed(seed)
        self.checkpoints: list[Any] = []  # of each call of `train` on this object, or None
        self._policies: dict[int, Any] = {}
        self.reseed(self.seed)

    @property
    def policy(self) -> Any:
        """What has been learnt so far, as a policy that further training leaves unchanged."""
        return self.policy_of(0)

    def start_run(self, source: Any, plan: Plan) -> Run:
        """Check a source, and return a Run on it. Nothing is learnt yet."""
        raise NotImplementedError

    def make_policy(self, player: int) -> Policy:
        """Return a new policy, without disturbing the run."""
        raise NotImplementedError

    def reseed(self, seed: int | None) -> None:
        """Restart `_rng`, the learner's own randomness, which is apart from the env's."""
        own, handed_out = np.random.SeedSequence(seed, spawn_key=(2,)).spawn(2)
        self.rng, self._policy_rng = np.random.default_rng(own), np.random.default_rng(handed_out)
        self.forget_policies()

    def forget_policies(self) -> None:
        """Forget the policies that were handed out, once learning has outdated them."""
        self._policies.clear()

    def policy_of(self, player: int) -> Any:
        if player not in self._policies:
            self._policies[player] = self.make_policy(player)
            self._policies[player].rng = self._policy_rng
        return self._policies[player]

    def get_state(self) -> Tree:
        return {"rng": dict(self.rng.bit_generator.state)}

    def set_state(self, state: Tree) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.forget_policies()

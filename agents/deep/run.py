"""DeepSSB's rounds: respond to the mixture, try the response, and firm up the equilibrium."""

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from ssbrl.agents.deep.lanes import Lanes, envs_for
from ssbrl.agents.deep.population import Member
from ssbrl.aliases import Bools, Floats
from ssbrl.interaction.stream import check_length
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Network
from ssbrl.training import Plan, Run
from ssbrl.training.online import SUSPICIOUS_STEPS

# After t steps a round learns for 3.5 t^(2/3) more: about 40 rounds in a million steps.
_ROUND_FACTOR, _ROUND_EXPONENT = 3.5, 2 / 3
_EPISODES_PER_LANE = 2
# A trial's length, as a share of its round's learning; and the trials that follow the newcomers'.
_TRIAL_SHARE, _RETRIALS = 0.05, 6
# The last round is up to this much longer than its turn, and learns for this share of it.
_LAST_STRETCH, _LAST_LEARNING = 2.2, 0.6


class DeepRun(Run):
    """Work comes in pieces that cannot be split, and one waits until `advance` covers it whole.

    So the steps played may trail `done` by a rollout, and they meet it at the end of the budget.
    """

    agent: Any

    def __init__(self, agent: Any, budget: int, model: Any, env: Any, plan: Plan) -> None:
        from ssbrl.agents.deep.arena import Arena
        from ssbrl.agents.deep.responder import Responder

        super().__init__(agent, budget, model)
        self._population, self._survey, self.rng = agent._population, agent._survey, agent.rng
        # How many generators a copy holds depends on the env's past, which must not shift _rng.
        copies_rng = np.random.Generator(self.rng.bit_generator.jumped())
        given, made = envs_for(env, agent._n_envs, copies_rng)
        left = budget - (plan.resumed["done"] if plan.resumed else 0)
        with ExitStack() as stack:
            for each in made:
                stack.callback(each.close)
            self._lanes = Lanes(given + made, agent.signature, self._survey, left)
            self._lanes.seed(self.rng)
            self._arena = Arena(self._lanes, self._survey.size, agent._outputs, self.rng)
            algorithm = agent._algorithm or ("MaskablePPO" if self._lanes.has_masks else "PPO")
            self._responder = Responder(
                algorithm, agent._algorithm_kwargs, self._arena, agent._learner_weights, self.rng
            )
            self._closing = stack.pop_all()
        self._pieces = self._rounds()
        self._next_piece: float = 0
        self._gain = math.nan

    def advance(self, until: int) -> None:
        while self.budget - self._lanes.left + self._next_piece <= until:
            self._next_piece = next(self._pieces, math.inf)
        self.done = until

    def measure(self) -> dict[str, Any]:
        row = {"episodes": self._survey.episodes, "members": len(self.agent.policy.members)}
        return row | {"response_gain": self._gain} | super().measure()

    def state(self) -> Tree:
        return {"done": self.done}

    def finish(self) -> None:
        if not self._survey.episodes:
            check_length(max(self._lanes.lengths), most=SUSPICIOUS_STEPS)
        if not self.agent._learner_weights:
            warnings.warn(
                f"DeepSSB has learnt nothing: {self.budget:,} steps leave no room for a rollout "
                f"of {self._responder.rollout_steps:,} and its trials. Raise steps, or lower "
                "n_envs or the algorithm's n_steps.",
                RuntimeWarning,
                stacklevel=4,
            )

    def close(self) -> None:
        self._closing.close()

    def _rounds(self) -> Iterator[int]:
        """Spend the budget, yielding the size of each piece before it is played."""
        lanes, population = self._lanes, self._population
        while lanes.left and (untried := population.untried()):
            yield from self._try(untried[0], _TRIAL_SHARE * self._round_steps())
        while lanes.left:
            steps = self._round_steps()
            is_last = lanes.left < _LAST_STRETCH * steps
            learning = _LAST_LEARNING * lanes.left if is_last else steps
            if rollouts := int(learning // self._responder.rollout_steps):
                yield from self._add_response(rollouts, _TRIAL_SHARE * learning)
            retrials = 0
            while lanes.left and (is_last or retrials < _RETRIALS):
                yield from self._try(population.least_known(self.rng), _TRIAL_SHARE * steps)
                retrials += 1

    def _round_steps(self) -> float:
        return max(
            _ROUND_FACTOR * self._survey.steps**_ROUND_EXPONENT,
            _EPISODES_PER_LANE * len(self._lanes) * self._survey.typical_length,
            self._responder.rollout_steps,
        )

    def _add_response(self, rollouts: int, trial_steps: float) -> Iterator[int]:
        self._arena.reward = self._population.reward(self.rng)
        self._arena.scaling = self._survey.scaling()
        yield from self._responder.respond(rollouts)
        self.agent._learner_weights = self._responder.weights()
        network = self._responder.snapshot()
        # Greedy play sheds the cost of exploring. Sampling hedges where the network is unsure.
        for is_greedy in (True, False) if self._responder.can_sample else (True,):
            mixture, member = self._population.weights, Member(network, is_greedy)
            yield from self._try(member, trial_steps)
            if is_greedy:
                self._gain = self._population.margin(member, mixture, self.rng)

    def _try(self, member: Member, steps: float) -> Iterator[int]:
        network = Network(**member.network)

        def choose(features: Floats, masks: Bools | None) -> Any:
            scores = network(features)
            if self._lanes.actions is None:
                return scores
            if not member.is_greedy:
                # The argmax then follows the softmax.
                scores += self.rng.gumbel(size=scores.shape)
            return (scores if masks is None else np.where(masks, scores, -np.inf)).argmax(axis=1)

        if outcomes := (yield from self._lanes.trial(choose, steps)):
            self._population.record(member, outcomes, self.rng)

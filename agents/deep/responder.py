"""The Stable-Baselines3 learner that looks for a best response to DeepSSB's mixture."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from ssbrl.agents.deep.algorithms import class_of, defaults, family_of
from ssbrl.agents.deep.arena import Arena
from ssbrl.io.archive import Tree
from ssbrl.policies.network import ACTIVATIONS, Layer, Network

_SOFTENING = 0.5
_ACTION_NOISE = 0.35
# Early rounds are short, and go over their few rollouts more often to get anywhere.
_PASSES_PER_ROUND, _FEWEST_EPOCHS, _MOST_EPOCHS = 80, 3, 10


class Responder:
    """One network that is carried from round to round, since the mixture changes slowly."""

    def __init__(
        self, algorithm: Any, overrides: Tree, arena: Arena, weights: Tree, rng: np.random.Generator
    ) -> None:
        self._arena, self.rng, self._family = arena, rng, family_of(algorithm)
        settings = defaults(self._family, arena.num_envs)
        network = settings["policy_kwargs"] | (overrides.get("policy_kwargs") or {})
        if self._family in ("TD3", "DDPG"):
            zeros = np.zeros(arena.action_space.shape or ())
            settings["action_noise"] = NormalActionNoise(zeros, zeros + _ACTION_NOISE)
        arena.action_space.seed(int(rng.integers(2**31)))
        with _apart(rng):
            settings |= overrides | {"policy_kwargs": network}
            self._model = class_of(algorithm)("MlpPolicy", arena, **settings)
        self._model.set_logger(Logger(None, []))
        self._policy = self._model.policy
        self._picks_epochs = hasattr(self._model, "n_epochs") and "n_epochs" not in overrides
        self.rollout_steps = self._steps_per_lane() * arena.num_envs
        self._check_network()
        if weights:
            self._policy.load_state_dict({key: torch.tensor(x) for key, x in weights.items()})

    @property
    def can_sample(self) -> bool:
        """Whether the network's scores are logits, which a member can sample from."""
        return hasattr(self._policy, "action_net") and not hasattr(self._policy, "log_std")

    def respond(self, rollouts: int) -> Iterator[int]:
        """Learn against the arena's reward. It yields how many steps it is about to take."""
        self._restore_exploration()
        if self._picks_epochs:
            epochs = np.clip(_PASSES_PER_ROUND // rollouts, _FEWEST_EPOCHS, _MOST_EPOCHS)
            self._model.n_epochs = int(epochs)
        for rollout in range(rollouts):
            yield self.rollout_steps
            with _apart(self.rng):
                is_first = rollout == 0
                self._model.learn(
                    self.rollout_steps, log_interval=None, reset_num_timesteps=is_first
                )

    def snapshot(self) -> Tree:
        """Return the part of the network that chooses actions."""
        layers: list[Layer] = []
        for module in self._actor():
            if isinstance(module, torch.nn.Linear):
                layers.append(Layer(_array(module.weight.T), _array(module.bias)))
            else:
                layers[-1] = layers[-1]._replace(activation=type(module).__name__)
        return Network(self._arena.scaling, layers).tree()

    def weights(self) -> Tree:
        return {key: _array(tensor) for key, tensor in self._policy.state_dict().items()}

    def _restore_exploration(self) -> None:
        """Undo the certainty of the last round, whose best response may now be the worst."""
        if not isinstance(self._model, OnPolicyAlgorithm):
            self._model.replay_buffer.reset()  # Its rewards were earned against an older mixture.
        elif self.can_sample:
            for parameter in self._policy.action_net.parameters():
                parameter.data *= _SOFTENING
        else:
            self._policy.log_std.data.fill_(np.log(_ACTION_NOISE))

    def _actor(self) -> list[Any]:
        policy = self._policy
        if isinstance(self._model, OnPolicyAlgorithm):
            return [*policy.mlp_extractor.policy_net, policy.action_net]
        if self._family == "DQN":
            return list(policy.q_net.q_net)
        if self._family == "SAC":
            return [*policy.actor.latent_pi, policy.actor.mu, torch.nn.Tanh()]
        return list(policy.actor.mu)

    def _steps_per_lane(self) -> int:
        if isinstance(self._model, OnPolicyAlgorithm):
            return self._model.n_steps
        if self._model.train_freq.unit is not TrainFrequencyUnit.STEP:
            raise ValueError("train_freq must count steps, not episodes, to keep within a budget.")
        return int(self._model.train_freq.frequency)

    def _check_network(self) -> None:
        kinds = {type(module).__name__ for module in self._actor()}
        culprits = sorted(kinds - {"Linear", *ACTIVATIONS})
        if self._policy.features_extractor_class is not FlattenExtractor:
            culprits.append(self._policy.features_extractor_class.__name__)
        if self._model.use_sde:
            culprits.append("use_sde")
        if culprits:
            raise ValueError(
                f"DeepSSB's members are plain perceptrons with Tanh or ReLU, so it cannot use "
                f"{', '.join(culprits)}. For other networks, use SSBReward and SSBCallback."
            )


@contextmanager
def _apart(rng: np.random.Generator) -> Iterator[None]:
    """Lend SB3 the global generators that it draws from, seeded from rng, and a single thread.

    So a run neither depends on the caller's draws nor disturbs them. On networks this small,
    further threads only wait for each other.
    """
    numpy_state, threads = np.random.get_state(), torch.get_num_threads()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            seed = int(rng.integers(2**32))
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            torch.set_num_threads(1)
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        torch.set_num_threads(threads)


def _array(tensor: torch.Tensor) -> Any:
    return tensor.detach().cpu().numpy().copy()

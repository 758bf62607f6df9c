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

from ssbrl.agents.deep.algorithms import Algorithm, class_of, defaults, family_of
from ssbrl.agents.deep.lanes import Lanes
from ssbrl.agents.deep.payoffs import Member, Reward
from ssbrl.agents.deep.response_env import ResponseEnv
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.network import ACTIVATIONS, Network

_SOFTENING = 0.5
_ACTION_NOISE = 0.35
# Early rounds are short, and go over their few rollouts more often to get anywhere.
_PASSES_PER_ROUND, _FEWEST_EPOCHS, _MOST_EPOCHS = 80, 3, 10


class NeuralOracle:
    """One network that is carried from round to round, since the mixture changes slowly."""

    def __init__(self, algorithm: Algorithm, overrides: Tree, lanes: Lanes, weights: Tree) -> None:
        env, rng = ResponseEnv(lanes), lanes.rng
        self._env, self._lanes, self._family = env, lanes, family_of(algorithm)
        settings = defaults(self._family, len(lanes), lanes.observation_space, lanes.action_space)
        network = {"net_arch": [64]} | (overrides.get("policy_kwargs") or {})
        if self._family in ("TD3", "DDPG"):
            zeros = np.zeros(env.action_space.shape or ())
            settings["action_noise"] = NormalActionNoise(zeros, zeros + _ACTION_NOISE)
        env.action_space.seed(int(rng.integers(2**31)))
        with _apart(rng):
            settings |= overrides | {"policy_kwargs": network}
            self._model = _paced(class_of(algorithm), lanes)("MlpPolicy", env, **settings)
        self._model.set_logger(Logger(None, []))
        self._policy = self._model.policy
        self._has_logits = hasattr(self._policy, "action_net") and lanes.actions is not None
        self._picks_epochs = hasattr(self._model, "n_epochs") and "n_epochs" not in overrides
        self.rollout_steps = self._steps_per_lane() * env.num_envs
        self._check_network()
        if weights:
            self._policy.load_state_dict({key: torch.tensor(x) for key, x in weights.items()})

    def respond(self, reward: Reward, start_numbers: Iterator[int], rollouts: int) -> Iterator[int]:
        """Learn to earn a reward for outcomes. It yields how many steps it is about to take."""
        self._env.reward, self._env.scaling = reward, self._lanes.stats.scaling()
        self._env.start_numbers = start_numbers
        self._restore_exploration()
        if self._picks_epochs:
            epochs = np.clip(_PASSES_PER_ROUND // rollouts, _FEWEST_EPOCHS, _MOST_EPOCHS)
            self._model.n_epochs = int(epochs)
        self._model.set_env(self._env, force_reset=True)
        self._model.num_timesteps = self._lanes.stats.steps  # What learning_starts is held against.
        for _ in range(rollouts):
            yield self.rollout_steps
            with _apart(self._lanes.rng):
                self._model.learn(self.rollout_steps, log_interval=None, reset_num_timesteps=False)

    def snapshots(self) -> list[Member]:
        """Return the network as members: a greedy one, and one that samples if it can.

        Greedy play sheds the cost of exploring. Sampling hedges where the network is unsure.
        """
        layers: list[tuple[Floats, Floats, str]] = []
        for module in self._actor():
            if isinstance(module, torch.nn.Linear):
                layers.append((_array(module.weight.T), _array(module.bias), "Identity"))
            else:
                layers[-1] = (*layers[-1][:2], type(module).__name__)
        network = Network(self._env.scaling, layers)._asdict()
        return [Member(network, is_greedy) for is_greedy in (True, False)[: 1 + self._has_logits]]

    def weights(self) -> Tree:
        """Return all of the network, the critic included, for a later oracle to start from."""
        if self._model.num_timesteps <= getattr(self._model, "learning_starts", 0):
            return {}
        return {key: _array(tensor) for key, tensor in self._policy.state_dict().items()}

    def _restore_exploration(self) -> None:
        """Undo the certainty of the last round, whose best response may now be the worst."""
        if not isinstance(self._model, OnPolicyAlgorithm):
            self._model.replay_buffer.reset()  # Its rewards were earned against an older mixture.
        elif self._has_logits:
            for parameter in self._policy.action_net.parameters():
                parameter.data *= _SOFTENING
        else:
            self._policy.log_std.data.fill_(np.log(_ACTION_NOISE))

    def _actor(self) -> list[torch.nn.Module]:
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


def _paced(algorithm: type, lanes: Lanes) -> type:
    """Return the algorithm with schedules that span the whole budget, not each call of `learn`."""

    def update(model: Any, *_: int) -> None:
        vars(model)["_current_progress_remaining"] = lanes.left / lanes.budget

    return type(algorithm.__name__, (algorithm,), {"_update_current_progress_remaining": update})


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


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()

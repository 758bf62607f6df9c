"""The Stable-Baselines3 learner that looks for a best response to DeepSSB's mixture."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import TrainFrequencyUnit
from stable_baselines3.common.utils import configure_logger, get_device

from ssbrl.agents.deep.algorithms import Algorithm, Regime, class_of, defaults, family_of
from ssbrl.agents.deep.lanes import Lanes
from ssbrl.agents.deep.payoffs import Member, Reward
from ssbrl.agents.deep.response_env import ResponseEnv
from ssbrl.agents.deep.snapshots import arrays_of, snapshot_of
from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.sb3_network import GLOBAL_GENERATORS

_SOFTENING = 0.5
_ACTION_NOISE = 0.35
# Early rounds are short, and go over their few rollouts more often to get anywhere.
_PASSES_PER_ROUND, _FEWEST_EPOCHS, _MOST_EPOCHS = 80, 3, 10


class NeuralOracle:
    """One network that is carried from round to round, since the mixture changes slowly."""

    def __init__(self, algorithm: Algorithm, overrides: Tree, lanes: Lanes, weights: Tree) -> None:
        self._algorithm, self._lanes, self._overrides = algorithm, lanes, dict(overrides)
        network = overrides.get("policy_kwargs") or {}
        is_plain = network.get("features_extractor_class", FlattenExtractor) is FlattenExtractor
        is_dict = isinstance(lanes.observation_space, spaces.Dict)
        usual = "MultiInputPolicy" if is_dict and not is_plain else "MlpPolicy"
        policy = self._overrides.setdefault("policy", usual)
        is_flat = is_plain and policy in (
            "MlpPolicy",
            cast(Any, class_of(algorithm)).policy_aliases["MlpPolicy"],
        )
        self._env = ResponseEnv(lanes, is_flat)
        self._env.action_space.seed(int(lanes.rng.integers(2**31)))
        self._network = network
        self._check_device()
        self._logger, self._regime = Logger(None, []), None
        self.prepare("short", weights)
        if overrides.get("verbose") or overrides.get("tensorboard_log") is not None:
            told = (self._model.verbose, self._model.tensorboard_log)
            self._logger = configure_logger(*told, "DeepSSB", not lanes.stats.steps)
            self._model.set_logger(self._logger)

    def prepare(self, regime: Regime, weights: Tree) -> None:
        """If the regime is new, start its learner from some weights, or without any afresh."""
        if regime == self._regime:
            return
        lanes, family, self._regime = self._lanes, family_of(self._algorithm), regime
        settings = defaults(family, regime, lanes)
        if family in ("TD3", "DDPG"):
            zeros = np.zeros(self._env.action_space.shape or ())
            settings["action_noise"] = NormalActionNoise(zeros, zeros + _ACTION_NOISE)
        # One hidden layer answers a mixture sooner, and two learn finer control.
        weights = dict(weights)
        self._depth = weights.pop("depth", 2 if regime == "guided" else 1)
        layers = {"net_arch": [64] * self._depth} if self._env.is_flat else {}
        settings |= self._overrides | {"policy_kwargs": layers | self._network}
        try:
            with self._apart():
                self._model = _paced(class_of(self._algorithm), lanes)(env=self._env, **settings)
        except (AssertionError, NotImplementedError, TypeError, ValueError) as error:
            raise ValueError(
                f"{family} cannot be built with these algorithm_kwargs for observations in "
                f"{lanes.observation_space}: {error}"
            ) from error
        self._model.set_logger(self._logger)
        self._policy = self._model.policy
        self._has_logits = hasattr(self._policy, "action_net") and lanes.actions is not None
        self.rollout_steps = self._steps_per_lane() * len(lanes)
        if weights:
            self._policy.load_state_dict({key: torch.tensor(x) for key, x in weights.items()})
            if regime == "long" and hasattr(self._policy, "value_net"):
                for parameter in self._policy.value_net.parameters():
                    parameter.data.zero_()  # It may be a guide's, whose values are no margins.

    def respond(
        self, reward: Reward | Floats, start_numbers: Iterator[int], rollouts: int
    ) -> Iterator[int]:
        """Learn to earn a ResponseEnv's reward. It yields how many steps it is about to take."""
        model, self._env.reward, self._env.start_numbers = self._model, reward, start_numbers
        if self._regime != "guided":
            self._restore_exploration()
        if self._regime == "short" and hasattr(model, "n_epochs"):
            epochs = np.clip(_PASSES_PER_ROUND // rollouts, _FEWEST_EPOCHS, _MOST_EPOCHS)
            model.n_epochs = self._overrides.get("n_epochs", int(epochs))
        model.set_env(self._env, force_reset=True)
        model.num_timesteps = self._lanes.stats.steps  # What learning_starts is held against.
        for _ in range(rollouts):
            yield self.rollout_steps
            with self._apart():
                model.learn(self.rollout_steps, log_interval=None, reset_num_timesteps=False)
            if self._logger.output_formats:
                model.dump_logs()

    def snapshots(self) -> list[Member]:
        """Return the network as members: a greedy one, and one that samples if it can.

        Greedy play sheds the cost of exploring. Sampling hedges where the network is unsure.
        """
        network = snapshot_of(self._model, self._env.scaling)
        return [Member(network, is_greedy) for is_greedy in (True, False)[: 1 + self._has_logits]]

    def weights(self) -> Tree:
        """Return all of the network, the critic included, for a later oracle to start from."""
        has_learnt = self._model.num_timesteps > getattr(self._model, "learning_starts", 0)
        return arrays_of(self._policy) | {"depth": self._depth} if has_learnt else {}

    def log(self, row: Mapping[str, float]) -> None:
        for name, value in row.items():
            self._logger.record(f"ssbrl/{name}", value)
        self._logger.dump(self._lanes.stats.steps)

    def close(self) -> None:
        for output in self._logger.output_formats:
            output.close()

    def _restore_exploration(self) -> None:
        """Undo the certainty of the last round, whose best response may now be the worst."""
        if not isinstance(self._model, OnPolicyAlgorithm):
            self._model.replay_buffer.reset()  # Its rewards were earned against an older mixture.
        elif self._regime == "long":
            return  # Noise at every step would spoil a long plan.
        elif self._has_logits:
            for parameter in self._policy.action_net.parameters():
                parameter.data *= _SOFTENING
        elif not self._model.use_sde:
            self._policy.log_std.data.fill_(np.log(_ACTION_NOISE))

    def _steps_per_lane(self) -> int:
        if isinstance(self._model, OnPolicyAlgorithm):
            return self._model.n_steps
        if self._model.train_freq.unit is not TrainFrequencyUnit.STEP:
            raise ValueError("train_freq must count steps, not episodes, to keep within a budget.")
        return int(self._model.train_freq.frequency)

    def _check_device(self) -> None:
        """Refuse a device that is not here, where SB3 would use the CPU without a word."""
        name = self._overrides.get("device", "cpu")
        try:
            self._device = get_device(name) if name == "auto" else torch.device(name)
            torch.zeros(1, device=self._device).cpu()
        except (AssertionError, ImportError, RuntimeError) as error:
            raise ValueError(
                f"device must be one that PyTorch can use here, but got {name!r} ({error}). "
                'With "auto", a GPU is used only if there is one.'
            ) from None

    @contextmanager
    def _apart(self) -> Iterator[None]:
        """Lend SB3 the global generators that it draws from, seeded from the agent's.

        So a run neither depends on the draws of its caller or of another run, nor disturbs them. A
        perceptron gets one thread, since further ones would only wait for each other.
        """
        gpus = [self._device] if self._device.type == "cuda" else []
        with GLOBAL_GENERATORS, torch.random.fork_rng(devices=gpus):
            numpy_state, threads = np.random.get_state(), torch.get_num_threads()  # noqa: NPY002
            try:
                seed = int(self._lanes.rng.integers(2**32))
                np.random.seed(seed)  # noqa: NPY002
                (torch if gpus else torch.default_generator).manual_seed(seed)
                torch.set_num_threads(1 if self._env.is_flat else threads)
                yield
            finally:
                np.random.set_state(numpy_state)  # noqa: NPY002
                torch.set_num_threads(threads)


def _paced(algorithm: type, lanes: Lanes) -> type:
    """Return the algorithm with schedules that span the whole budget, not each call of `learn`."""

    def update(model: Any, *_: int) -> None:
        vars(model)["_current_progress_remaining"] = lanes.left / lanes.budget

    return type(algorithm.__name__, (algorithm,), {"_update_current_progress_remaining": update})

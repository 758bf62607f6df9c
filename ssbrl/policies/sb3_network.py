"""A frozen copy of any Stable-Baselines3 policy, for networks that NumPy cannot run."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Element, Floats, Space
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Scaling, features_of

# SB3 draws from NumPy's and PyTorch's global generators, so threads take turns with them.
GLOBAL_GENERATORS = threading.RLock()


class SB3Network:
    """Scores observations on the CPU, as a Network does.

    saved: the policy's class under "policy", with its "arguments", "weights", and the spaces that
        it is "shown" and "acts" in. Its "scaling" is as `inputs_of` takes it.
    """

    def __init__(self, saved: Tree) -> None:
        torch = checks.optional_library("torch", "sb3")
        base = checks.optional_library("stable_baselines3.common.policies", "sb3").BasePolicy
        if not issubclass(saved["policy"], base):
            raise ValueError(f"{saved['policy'].__name__} is no Stable-Baselines3 policy.")
        self.saved = saved
        # Building a policy draws its first weights, which must not move the caller's generator.
        with GLOBAL_GENERATORS, torch.random.fork_rng(devices=[]):
            self._policy = saved["policy"](
                saved["shown"], saved["acts"], _no_rate, **saved["arguments"]
            )
        try:
            self._policy.load_state_dict(
                {key: torch.tensor(x) for key, x in saved["weights"].items()}
            )
        except RuntimeError as error:
            raise ValueError(str(error)) from None
        self._policy.requires_grad_(False).set_training_mode(False)

    def scores(self, space: Space, observation: Element) -> Floats:
        inputs = inputs_of(space, self.saved["scaling"], observation)
        if isinstance(self._policy.action_space, spaces.Box):
            return self._policy.predict(inputs, deterministic=True)[0].astype(float)
        return logits_of(self._policy, inputs)


def logits_of(policy: Any, inputs: Element) -> Floats:
    """Return an SB3 policy's logits, or a DQN's values: [A] for one input, [n, A] for a batch."""
    policy.set_training_mode(False)
    tensor, is_batch = policy.obs_to_tensor(inputs)
    if hasattr(policy, "q_net"):
        logits = policy.q_net(tensor)
    else:
        logits = policy.get_distribution(tensor).distribution.logits
    return logits.detach().cpu().numpy().astype(float)[slice(None) if is_batch else 0]


def inputs_of(space: Space, scaling: Any, observation: Element) -> Element:
    """Return what an SB3 policy is shown of one observation, or of a batch.

    scaling: a Scaling of the flattened observation. Or, for the observation as it is, a dict with
        (shift, scale, largest result) for each key that is to be normalised, or for "" if no Dict.
    """
    if not isinstance(scaling, Mapping):
        return Scaling(*scaling)(features_of(space, observation))
    if isinstance(space, spaces.Dict):
        return {key: _normalised(observation[key], scaling.get(key)) for key in space}
    return _normalised(observation, scaling.get(""))


def _normalised(x: Element, scaling: tuple[Floats, Floats, float] | None) -> Element:
    if scaling is None:
        return x
    shift, scale, most = scaling
    return np.clip((x - shift) / scale, -most, most).astype(np.float32)


def _no_rate(_: float) -> float:
    return 0.0

"""Frozen copies of a Stable-Baselines3 model's network."""

from typing import Any

import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from ssbrl.aliases import Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.actors import Scorer
from ssbrl.policies.network import ACTIVATIONS, Network, Scaling
from ssbrl.policies.sb3_network import SB3Network


def snapshot_of(model: Any, scaling: Scaling | Tree) -> Scorer:
    """Return a Network, which plays without torch, if that can stand for the model's actor."""
    if isinstance(scaling, Scaling) and not model.use_sde and (layers := _layers_of(model)):
        return Network(scaling, layers)
    arguments = {key: x for key, x in model.policy_kwargs.items() if "optimizer" not in key}
    saved = {"policy": type(model.policy), "weights": arrays_of(model.policy), "scaling": scaling}
    saved |= {"arguments": arguments | {"use_sde": True} if model.use_sde else arguments}
    saved |= {"shown": model.observation_space, "acts": model.action_space}
    return SB3Network(saved)


def arrays_of(module: torch.nn.Module) -> Tree:
    return {
        key: tensor.detach().cpu().numpy().copy() for key, tensor in module.state_dict().items()
    }


def _layers_of(model: Any) -> list[tuple[Floats, Floats, str]] | None:
    layers: list[tuple[Floats, Floats, str]] = []
    for module in _actor_of(model):
        if isinstance(module, torch.nn.Linear):
            own = arrays_of(module)
            layers.append((own["weight"].T, own["bias"], "Identity"))
        elif (name := type(module).__name__) in ACTIVATIONS and type(module) is getattr(
            torch.nn, name
        ):
            layers[-1] = (*layers[-1][:2], name)
        else:
            return None
    return layers


def _actor_of(model: Any) -> list[torch.nn.Module]:
    policy = model.policy
    if isinstance(model, OnPolicyAlgorithm):
        return [*policy.mlp_extractor.policy_net, policy.action_net]
    if hasattr(policy, "q_net"):
        return list(policy.q_net.q_net)
    if hasattr(policy.actor, "latent_pi"):  # SAC's
        return [*policy.actor.latent_pi, policy.actor.mu, torch.nn.Tanh()]
    return list(policy.actor.mu)

"""Fitting a network's Q to targets, on PyTorch. It draws nothing from torch's own generator."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional

from ssbrl.agents.deep.backups import Minibatch
from ssbrl.agents.deep.boards import Board
from ssbrl.agents.deep.q_network import in_units, output_units
from ssbrl.aliases import Bools, Floats
from ssbrl.io.archive import Tree
from ssbrl.policies.network import Network
from ssbrl.policies.q_functions import split_outputs

WEIGHT_DECAY = 0.1
MASK_WEIGHT = 0.3
WARM_UP = 0.1  # of the updates


class Regression:
    """Adam, at a rate that rises and then falls to 0 over `updates`, so that it ends at rest.

    unit: the targets' typical size. It learns Q in that unit, as numbers of about 1 suit Adam.
    """

    def __init__(
        self,
        network: Network,
        board: Board | None,
        sizes: tuple[int, int],
        unit: float,
        rate: float,
        updates: int,
    ) -> None:
        self._scaling, self._sizes = network.scaling, sizes
        self._unit, self._units = unit, output_units(unit, sizes)
        weights, biases, self._activations = zip(
            *in_units(network, 1 / self._units).layers, strict=True
        )
        self._ties = None if board is None else torch.from_numpy(board.ties.ravel())
        if board is not None:
            places = np.unique(board.ties, return_index=True)[1]
            weights = (weights[0].reshape(board.ties.size, -1)[places], *weights[1:])
        self._weights, self._biases = (
            [_tensor(each).requires_grad_() for each in part] for part in (weights, biases)
        )
        groups: list[Tree] = [
            {"params": self._weights},
            {"params": self._biases, "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(
            groups, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True
        )
        done = (np.arange(updates) + 0.5) / updates
        self._rates = iter(rate * np.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP)))

    def update(self, batch: Minibatch) -> float:
        """Take one step on the weighted squared error, and return that error."""
        inputs, masks, cells, targets, weights = batch
        x = torch.from_numpy(inputs)
        for matrix, bias, activation in self._layers():
            x = torch.addmm(bias, x, matrix)
            x = x.relu_() if activation == "ReLU" else x
        q, scores = split_outputs(x, self._sizes)
        errors = q.take(torch.from_numpy(cells)) - _tensor(targets / self._unit)
        loss = errors.square() @ _tensor(weights)
        error = loss.item() * self._unit**2
        if masks is not None:
            loss += MASK_WEIGHT * functional.binary_cross_entropy_with_logits(
                scores, _tensor(masks)
            )
        rate = next(self._rates)
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()
        return error

    def network(self) -> Network:
        """Return a copy of the network as it stands."""
        layers = [(_array(w), _array(b), activation) for w, b, activation in self._layers()]
        return in_units(Network(self._scaling, layers), self._units)

    def _layers(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, str]]:
        first, *rest = self._weights
        if self._ties is not None:
            first = first.index_select(0, self._ties).view(-1, len(self._biases[0]))
        return zip((first, *rest), self._biases, self._activations, strict=True)


@contextmanager
def learning_on_one_thread() -> Iterator[None]:
    """On networks this small further threads only wait, and they would change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _tensor(array: Floats | Bools) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32))


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().numpy().copy()

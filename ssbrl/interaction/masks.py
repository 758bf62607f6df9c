"""Finding the action masks of an env."""

from typing import Any, TypeAlias

import numpy as np

from ssbrl.aliases import Env, Info, VectorEnv
from ssbrl.interaction.mask_forms import MaskDecoder, MaskLike
from ssbrl.interaction.signature import Signature, attribute, signature_of

# As the package hands it out: int8 flags [actions], or None. In a game, a pair of those.
Masks: TypeAlias = Any


class MaskReader:
    """Finds an env's masks: in the info, as Gymnasium has it, or by MaskablePPO's method.

    A player of a game who has no mask gets one that allows everything.
    """

    def __init__(self, env: Env | VectorEnv | Signature) -> None:
        signature = signature_of(env)
        method = None if hasattr(env, "num_envs") else attribute(env, "action_masks")
        self._method = method if callable(method) else None
        self._first = MaskDecoder(signature.action_space)
        self._second = None if (other := signature.opponent_space) is None else MaskDecoder(other)

    def __call__(self, info: Info, has_ended: bool = False) -> Masks:
        mask = info.get("action_mask")
        if mask is None and self._method is not None and "action_mask" not in info:
            mask = self._method()
        if self._second is None:
            return self._first.decode(mask, has_ended)
        if mask is None:
            mask = (None, None)
        elif len(mask) != 2 or (type(mask[0]) is not np.ndarray and np.isscalar(mask[0])):
            # End to end, as MaskablePPO has them.
            mask = mask[: self._first.size], mask[self._first.size :]
        return _seated(self._first, mask[0], has_ended), _seated(self._second, mask[1], has_ended)


def _seated(seat: MaskDecoder, mask: MaskLike, has_ended: bool) -> Masks:
    return seat.decode(np.ones(seat.size, bool) if mask is None and seat.size else mask, has_ended)

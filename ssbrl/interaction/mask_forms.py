"""Action masks. Whatever form an env gives, the package holds one flag for each action."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Bools, Ints, Space
from ssbrl.spaces import Index, digits, is_finite

# A mask as a user or an env gives it: an array, a list, or a tuple or dict of those.
MaskLike: TypeAlias = Any

_REMEMBERED = 4_096


class _Decoded(bytes):
    """Backs a decoded mask, which for MultiDiscrete([2, 2]) looks just like an undecoded one."""


class MaskDecoder:
    """Turns one player's masks into read-only int8 flags. Equal masks give the same array."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.size = Index(space).size if is_finite(space) else None
        self._known: dict[bytes, Ints] = {}

    def decode(self, mask: MaskLike, may_be_empty: bool = False) -> Ints | None:
        key = None
        if type(mask) is np.ndarray:
            if type(mask.base) is _Decoded and len(mask) == self.size:
                return mask
            if (known := self._known.get(key := mask.tobytes())) is not None:
                return known
        if mask is None or self.size is None:
            return None
        flags = np.asarray(joint_mask(self.space, mask), dtype=bool)
        if flags.shape != (self.size,) or not (flags.any() or may_be_empty):
            raise ValueError(
                f"An action mask must have a flag for each of {self.size} actions and allow one, "
                f"but the env gave {mask}."
            )
        decoded = as_decoded(flags)
        if key is not None and flags.any() and len(self._known) < _REMEMBERED:
            self._known[key] = decoded
        return decoded


def as_decoded(flags: Bools | bytearray) -> Ints:
    """Return a flag for each action in the form that no decoder reads a second time."""
    return np.frombuffer(_Decoded(flags), np.int8)


def joint_mask(space: Space, mask: MaskLike) -> MaskLike:
    """Return the mask of a space with components, or a batch, as flags for each action in C order.

    Gymnasium's form is the one that `space.sample` reads. MaskablePPO has the components' flags
    end to end. Any other mask is returned as it is.
    """
    if mask is None or type(getattr(mask, "base", None)) is _Decoded:
        return mask
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        parts = [joint_mask(part, mask[key]) for key, part in space.spaces.items()]
    elif isinstance(space, spaces.Tuple | spaces.MultiDiscrete) and _is_nested(mask):
        parts = [joint_mask(space[at], part) for at, part in enumerate(mask)]
    elif isinstance(space, spaces.MultiBinary) and np.shape(mask) == space.shape:
        # 0 and 1 fix a bit, and 2 leaves it free.
        parts = [[bit != 1, bit != 0] for bit in np.ravel(mask)]
    elif isinstance(space, spaces.MultiDiscrete):
        sizes = [size for size, _ in digits(space)]
        if np.shape(mask)[-1:] != (sum(sizes),):
            return mask
        parts = np.split(np.asarray(mask), np.cumsum(sizes)[:-1], axis=-1)
    else:
        return mask
    if isinstance(space, spaces.Tuple | spaces.Dict):
        pairs = zip(parts, space.values() if isinstance(space, spaces.Dict) else space, strict=True)
        parts = [np.ones(Index(own).size) if part is None else part for part, own in pairs]
    return reduce(_combined, (np.asarray(part, dtype=bool) for part in parts))


def component_masks(space: Space, mask: Bools | None) -> Bools | None:
    """Return one joint mask as MaskablePPO takes it."""
    if mask is None or not isinstance(space, spaces.MultiDiscrete):
        return mask
    grid = np.reshape(mask, space.nvec.ravel())
    by_component = (np.moveaxis(grid, axis, 0) for axis in range(grid.ndim))
    return np.concatenate([part.reshape(len(part), -1).any(axis=1) for part in by_component])


def _is_nested(mask: MaskLike) -> bool:
    return isinstance(mask, tuple) and not np.isscalar(mask[0])


def _combined(first: Bools, second: Bools) -> Bools:
    both = first[..., :, None] & second[..., None, :]
    return both.reshape(*both.shape[:-2], -1)

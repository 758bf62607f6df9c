"""Action masks over several components, which the package holds as one flag for each action."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Bools


def joint_mask(space: Any, mask: Any) -> Any:
    """Return a MultiDiscrete space's mask, or a batch, with a flag for each action in C order.

    Gymnasium gives a tuple with a mask for each component, and MaskablePPO has them end to end.
    Any other mask is returned as it is.
    """
    if mask is None or not isinstance(space, spaces.MultiDiscrete):
        return mask
    sizes = space.nvec.ravel().tolist()
    is_in_parts = isinstance(mask, tuple) and np.ndim(mask[0]) > 0
    flags = np.concatenate(mask, axis=-1) if is_in_parts else np.asarray(mask)
    if flags.shape[-1:] != (sum(sizes),):
        return flags
    parts = np.split(flags.astype(bool), np.cumsum(sizes)[:-1], axis=-1)
    choices = np.indices(sizes).reshape(len(sizes), -1)
    return np.all([part[..., choice] for part, choice in zip(parts, choices, strict=True)], axis=0)


def component_masks(space: Any, mask: Bools | None) -> Bools | None:
    """Return one joint mask as MaskablePPO takes it."""
    if mask is None or not isinstance(space, spaces.MultiDiscrete):
        return mask
    grid = np.reshape(mask, space.nvec.ravel())
    by_component = (np.moveaxis(grid, axis, 0) for axis in range(grid.ndim))
    return np.concatenate([part.reshape(len(part), -1).any(axis=1) for part in by_component])

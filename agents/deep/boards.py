"""Boards, on which a pattern means much the same wherever it stands.

A network's first layer then shows each cell the whole board as seen from that cell, through filters
that all cells share. On a small board such a convolution is quickest as one dense matrix with tied
weights.
"""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ssbrl.aliases import Ints, Space

MOST_TIES = 30_000  # inputs times cells, as on 9 x 9 with four planes; then a matrix is too slow


class Board(NamedTuple):
    """Where d flat inputs stand.

    planes: [d], each input's plane.
    ties: [d, cells], equal wherever an input has the same plane and the same offset from a cell.
    """

    planes: Ints
    ties: Ints


def board_in(space: Space) -> Board | None:
    """Return the board in a small Box of three axes, the shorter outer of which is the planes."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3):
        return None
    axes = (0, 1, 2) if space.shape[0] < space.shape[2] else (2, 0, 1)
    depth, height, width = (space.shape[axis] for axis in axes)
    if min(height, width) < 2 or math.prod(space.shape) * height * width > MOST_TIES:
        return None
    planes, rows, columns = np.indices(space.shape).reshape(3, -1, 1)[list(axes)]
    cell_rows, cell_columns = np.indices((height, width)).reshape(2, 1, -1)
    places = (planes, rows - cell_rows + height - 1, columns - cell_columns + width - 1)
    ties = np.ravel_multi_index(places, (depth, 2 * height - 1, 2 * width - 1))
    return Board(planes.ravel(), ties)

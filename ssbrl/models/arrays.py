"""Turning a user's dense or sparse arrays into tables."""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ssbrl import checks
from ssbrl.aliases import Bools, DenseOrSparse, Floats, Sparse
from ssbrl.models.moves import Moves

Masks: TypeAlias = tuple[ArrayLike | None, ArrayLike | None]


def read_game(
    transitions: DenseOrSparse,
    rewards: DenseOrSparse,
    masks: Masks,
    terminated: DenseOrSparse | None,
) -> tuple[Moves, tuple[int, ...], Masks]:
    """Return a MarkovGame's moves, their shape (S, A) or (S, A, B), and its masks."""
    transitions = dense_or_sparse("transitions", transitions)
    rewards = dense_or_sparse("rewards", rewards, finite=False)
    shape = _shape_of(transitions, rewards, *masks)
    states = shape[0]
    moves = read_moves(transitions, shape, states)
    paid = per_entry("rewards", rewards, moves, shape, states, finite=False)
    moves = replace(moves, rewards=paid)
    if terminated is not None and np.shape(terminated) == (states,):
        final = checks.finite_array("terminated", terminated) != 0
        owners = np.repeat(np.arange(states), math.prod(shape[1:]))
        moves = replace(moves, ends=final[moves.successors]).ended(final[owners], owners)
        masks = (_open_at(final, masks[0]), _open_at(final, masks[1]))
    elif terminated is not None:
        moves = replace(moves, ends=per_entry("terminated", terminated, moves, shape, states) != 0)
    return moves, shape, masks


def read_moves(transitions: Floats | Sparse, shape: tuple[int, ...], columns: int) -> Moves:
    """Return a user's dense [*shape, columns] or sparse [rows, columns] table, with no rewards."""
    flat = (math.prod(shape), columns)
    if np.shape(transitions) not in (flat, (*shape, columns)):
        raise ValueError(
            f"transitions must have shape {(*shape, columns)}, or {flat} if sparse, to match the "
            f"other arguments, but has shape {np.shape(transitions)}."
        )
    table = sparse.csr_array(transitions.reshape(flat), dtype=float, copy=True)
    table.eliminate_zeros()
    nothing = np.zeros(table.nnz)
    return Moves.from_lengths(np.diff(table.indptr), table.indices, table.data, nothing, nothing)


def per_entry(
    name: str,
    values: DenseOrSparse,
    moves: Moves,
    shape: tuple[int, ...],
    columns: int,
    *,
    finite: bool = True,
) -> Floats:
    """Return a user's values, given for each row or each transition, for each entry."""
    rows = math.prod(shape)
    table = dense_or_sparse(name, values, finite=finite)
    if table.shape in (shape, (rows,)):
        dense = table if isinstance(table, np.ndarray) else table.toarray()
        return moves.spread(dense_or_sparse(name, dense, finite=finite))
    if table.shape not in ((*shape, columns), (rows, columns)):
        raise ValueError(
            f"{name} must have shape {shape}, or the shape of transitions, but has shape "
            f"{table.shape}."
        )
    picked = table.reshape(rows, columns)[moves.spread(np.arange(rows)), moves.successors]
    return dense_or_sparse(name, picked, finite=finite)


def dense_or_sparse(name: str, values: DenseOrSparse, *, finite: bool = True) -> Floats | Sparse:
    """Return a user's table. If it need not be finite, NaN is left for the model to name."""
    if sparse.issparse(values):
        return sparse.csr_array(values)
    return checks.finite_array(name, values) if finite else checks.float_array(name, values)


def _open_at(final: Bools, mask: ArrayLike | None) -> ArrayLike | None:
    """Let a mask leave terminal states without actions: nothing that is done there matters."""
    if mask is None or np.shape(mask)[:-1] != final.shape:
        return mask
    return np.where(final[:, None], 1, mask)


def _shape_of(
    transitions: Floats | Sparse,
    rewards: Floats | Sparse,
    mask: ArrayLike | None,
    opponent_mask: ArrayLike | None,
) -> tuple[int, ...]:
    """Return (S, A) or (S, A, B). Flat transitions leave that to the rewards or the masks."""
    if transitions.ndim in (3, 4):
        if transitions.shape[0] != transitions.shape[-1]:
            raise ValueError(
                "transitions must have shape [S, A, S] or [S, A, B, S], with the states first and "
                f"last, but has shape {transitions.shape}. For [A, S, S], pass it .swapaxes(0, 1)."
            )
        return tuple(transitions.shape[:-1])
    if transitions.ndim != 2 or transitions.shape[1] == 0:
        raise ValueError(
            "transitions must have shape [S, A, S], [S, A, B, S] or, if sparse, [S*A*B, S], but "
            f"has shape {transitions.shape}."
        )
    rows, states = transitions.shape
    if rewards.ndim > 1 and rewards.shape != transitions.shape:
        return tuple(rewards.shape[:3])
    if mask is not None and opponent_mask is not None:
        return (states, np.shape(mask)[-1], np.shape(opponent_mask)[-1])
    return (states, rows // states)

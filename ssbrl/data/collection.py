"""Making logs: by playing an env, or by drawing from a model."""

from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.data.columns import check_loggable
from ssbrl.data.transitions import SPACES, Transitions
from ssbrl.interaction.signature import Signature, signature_of
from ssbrl.interaction.stream import Step
from ssbrl.models import MarkovGame
from ssbrl.models.problems import finished, tables_of
from ssbrl.models.sampler import draw_rows, sampler_of
from ssbrl.policies.playing import play
from ssbrl.spaces import Index, is_finite

_BLOCK = 10_000
_MASK_NAMES = (("masks", "next_masks"), ("opponent_masks", "next_opponent_masks"))


def collect(
    env: Any,
    *,
    steps: int = 10_000,
    policy: Any = None,
    opponent: Any = None,
    seed: int | None = None,
) -> Transitions:
    """Return a log of play.

    env: a single env, or a two-player ParallelEnv.
    steps: how many transitions to log. The last episode may be cut off.
    policy, opponent: by default uniform over the available actions.
    seed: fixes the log.
    """
    steps, signature = checks.whole_number("steps", steps), signature_of(env)
    Index(signature.action_space, role="action")
    check_loggable(signature.observation_space)
    stream = islice(play(env, policy, opponent, checks.optional_seed(seed)), steps)
    # Packed a block at a time, since a million Python objects would outweigh the log itself.
    blocks = [_pack(block, signature) for block in iter(lambda: list(islice(stream, _BLOCK)), [])]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    for names in _MASK_NAMES:
        if all(name in columns and columns[name].all() for name in names):
            columns = {name: column for name, column in columns.items() if name not in names}
    return _log(columns, signature)


def sample(problem: Any, n: int, *, seed: int | None = None) -> Transitions:
    """Return a log of unrelated transitions from a model. It has no episodes.

    problem: a model, or an env that has one.
    n: how many available (state, action, opponent action) to draw, uniformly.
    seed: fixes the log.
    """
    n, tables = checks.whole_number("n", n), tables_of(problem)
    model = tables.model if isinstance(tables.model, MarkovGame) else finished(tables, None)
    rng = np.random.default_rng(checks.optional_seed(seed))
    rows = rng.choice(np.flatnonzero(model.playable), size=n)
    moves = draw_rows(sampler_of(model), rows, rng.random(n))
    state, *choices = np.unravel_index(rows, model.shape)
    following = np.where(moves["state"] < model.n_states, moves["state"], state)

    signature, observations = signature_of(model), Index(model.observation_space)
    columns = {
        "observations": _column(observations, model.observations[state]),
        "next_observations": _column(observations, moves["observation"]),
        "rewards": moves["reward"],
        "terminated": moves["terminated"],
        "actions": _column(Index(model.action_space), choices[0]),
    }
    if signature.opponent_space is not None:
        columns["opponent_actions"] = _column(Index(signature.opponent_space), choices[1])
    for (before, after), mask in zip(_MASK_NAMES, (model.mask, model.opponent_mask), strict=True):
        if not mask.all():
            columns[before], columns[after] = mask[state], mask[following]
    return _log(columns | {"episodes": False}, signature)


def _log(columns: dict[str, Any], signature: Signature) -> Transitions:
    return Transitions(**columns, **{x: getattr(signature, x) for x in (*SPACES, "discount")})


def _column(index: Index, numbers: Any) -> Any:
    """Return numbered elements as one array, whatever the nesting of their space."""
    is_nested = isinstance(index.space, spaces.Tuple | spaces.Dict)
    return index.columns(numbers) if is_nested else index.elements(np.asarray(numbers, np.int64))


def _pack(block: list[Step], signature: Signature) -> dict[str, Any]:
    def stacked(space: Any, elements: Any) -> Any:
        if not is_finite(space):
            return np.array(elements)
        index = Index(space)
        return _column(index, np.array([index(element) for element in elements]))

    fields = dict(zip(Step._fields, zip(*block, strict=True), strict=True))
    columns = {"rewards": np.array(fields["reward"]), "terminated": np.array(fields["terminated"])}
    for name in ("observation", "next_observation"):
        columns[f"{name}s"] = stacked(signature.observation_space, fields[name])
    seats = [x for x in (signature.action_space, signature.opponent_space) if x is not None]
    for seat, space in enumerate(seats):
        actions, *masks = (
            [pair[seat] for pair in fields[name]] if len(seats) == 2 else fields[name]
            for name in ("action", *_MASK_NAMES[0])
        )
        columns[("actions", "opponent_actions")[seat]] = stacked(space, actions)
        everything = np.ones(Index(space).size)
        for name, own in zip(_MASK_NAMES[seat], masks, strict=True):
            columns[name] = np.array([everything if mask is None else mask for mask in own], bool)
    return columns

"""Making logs: by playing an env, or by drawing from a model."""

from collections.abc import Iterator, Sequence
from itertools import islice
from numbers import Integral

import numpy as np

from ssbrl import checks
from ssbrl.aliases import Arguments, Bools, Column, Element, Env, Floats, Ints, Records, Space
from ssbrl.data.columns import MASKS, SPACES, as_column, check_loggable, numbered
from ssbrl.data.episodes import ids_from_flags
from ssbrl.data.outcomes import on_last_rows
from ssbrl.data.rollout import compiled_tables, rollout
from ssbrl.data.transitions import Transitions
from ssbrl.interaction.seats import as_gymnasium
from ssbrl.interaction.signature import Signature, signature_of
from ssbrl.interaction.stream import Step, kept, labels_of
from ssbrl.models import MarkovGame, Model, Problem
from ssbrl.models.problems import Tables, finished, tables_of
from ssbrl.models.sampler import NO_OUTCOME, draw_rows, sampler_of
from ssbrl.policies import CategoricalPolicy, Policy, PolicyLike, strategies
from ssbrl.policies.foreign import UniformPolicy
from ssbrl.policies.playing import play, seated
from ssbrl.spaces import Index, is_finite, objects

_BLOCK = 10_000
_ACTIONS = ("actions", "opponent_actions")


def collect(
    env: Env,
    *,
    steps: int = 10_000,
    policy: PolicyLike = None,
    opponent: PolicyLike = None,
    seed: int | None = None,
) -> Transitions:
    """Return a log of play, with its episodes, their outcomes and the policy's probabilities.

    env: a single env, or a PettingZoo game. One with a model is played in compiled code.
    steps: how many transitions to log. The last episode may be cut off.
    policy, opponent: by default uniform over the available actions. A mixture, or a policy that
        only has `predict`, leaves the log without probabilities.
    seed: fixes the log.

    >>> log = ssbrl.collect(gym.make("FrozenLake-v1"), steps=100, seed=0)
    >>> log, log.probabilities[:2]
    (Transitions(100 steps of an MDP), array([0.25, 0.25]))
    """
    steps, signature = checks.whole_number("steps", steps), signature_of(env)
    Index(signature.action_space, role="action")
    check_loggable(signature.observation_space)
    seed = checks.optional_seed(seed)
    stream = islice(play(env, policy, opponent, seed), steps)
    env = as_gymnasium(env)
    players = seated(env, policy, opponent)
    if (tables := compiled_tables(env, players, steps)) is None:
        columns, is_last, outcomes = _stepped(stream, signature, players[0])
    else:
        columns, is_last, outcomes = _compiled(env, tables, players, steps, seed)

    for names in MASKS:
        if all(name in columns and columns[name].all() for name in names):
            columns = {name: column for name, column in columns.items() if name not in names}
    # An env with labels reports an outcome's index.
    labels, (distinct, which) = labels_of(signature.preference), numbered(outcomes)
    named = [
        labels[int(x)] if labels and isinstance(x, Integral) and 0 <= int(x) < len(labels) else x
        for x in distinct
    ]
    ends = (np.flatnonzero(is_last), columns["terminated"])
    columns["outcomes"] = on_last_rows(objects(named)[which], *ends)
    columns["episodes"] = ids_from_flags(is_last)
    return _log(columns | {"same_start": signature.same_start}, signature)


def sample(problem: Problem, n: int, *, seed: int | None = None) -> Transitions:
    """Return a log of unrelated transitions from a model. It has no episodes.

    problem: a model, or an env that has one.
    n: how many available (state, action, opponent action) to draw, uniformly.
    seed: fixes the log.

    >>> ssbrl.sample(gym.make("ssbrl/GarnetMG-v0"), 500, seed=0)
    Transitions(500 steps of a game)
    """
    n, tables = checks.whole_number("n", n), tables_of(problem)
    model = tables.model if isinstance(tables.model, MarkovGame) else finished(tables, None)
    rng = np.random.default_rng(checks.optional_seed(seed))
    rows = rng.choice(np.flatnonzero(model.playable), size=n)
    moves = draw_rows(sampler_of(model), rows, rng.random(n))
    states, choices = model.pairs_of(rows)
    reached = np.where(moves["state"] < model.n_states, moves["state"], states)
    columns = _model_columns(model, states, choices, moves) | _model_masks(model, states, reached)
    return _log(columns | {"episodes": False}, signature_of(model))


def _log(columns: Arguments, signature: Signature) -> Transitions:
    return Transitions(**columns, **{x: getattr(signature, x) for x in (*SPACES, "discount")})


def _model_columns(model: Model, states: Ints, choices: Ints, moves: Records) -> Arguments:
    observations = Index(model.observation_space)
    columns = {
        "observations": as_column(observations, model.observations[states]),
        "next_observations": as_column(observations, moves["observation"]),
        "rewards": moves["reward"],
        "terminated": moves["terminated"],
    }
    seats = (model.action_space, model.view.opponent_space)
    pairs = np.divmod(choices, model.opponent_mask.shape[1])
    for name, space, taken in zip(_ACTIONS, seats, pairs, strict=True):
        if space is not None:
            columns[name] = as_column(Index(space), taken)
    return columns


def _model_masks(model: Model, states: Ints, reached: Ints) -> Arguments:
    """Return the masks of each player who has any. At an outcome, everything is allowed."""
    columns = {}
    for (before, after), mask in zip(MASKS, (model.mask, model.opponent_mask), strict=True):
        if not mask.all():
            padded = np.pad(mask, ((0, model.n_columns - len(mask)), (0, 0)), constant_values=True)
            columns[before], columns[after] = padded[states], padded[reached]
    return columns


def _compiled(
    env: Env, tables: Tables, players: list[Policy], steps: int, seed: int | None
) -> tuple[Arguments, Bools, list[Element]]:
    """Return the columns, the rows on which episodes end, and those episodes' outcomes."""
    model = tables.model
    chances = [strategies(model, each, seat)[0][1] for seat, each in enumerate(players)]
    played, inner, within = rollout(env, tables, chances, steps, seed)
    columns = _model_columns(model, played.states, played.choices, played.moves)
    columns |= _model_masks(inner, within.states, within.moves["state"])
    actions = played.choices // model.opponent_mask.shape[1]
    columns["probabilities"] = chances[0][played.states, actions]
    is_last = np.append(played.is_first[1:], True)
    outcomes = played.moves["outcome"][is_last]
    return columns, is_last, [None if each == NO_OUTCOME else each for each in outcomes.tolist()]


def _stepped(
    stream: Iterator[Step], signature: Signature, policy: Policy
) -> tuple[Arguments, Bools, list[Element]]:
    """Return the same as `_compiled`, from the env's own steps."""
    outcomes = []

    def noted(step: Step) -> Step:
        if step.terminated or step.truncated:
            outcomes.append(kept(step.info.get("outcome")))
        return step

    # Packed a block at a time, since a million Python objects would outweigh the log itself.
    steps, blocks = map(noted, stream), []
    while block := list(islice(steps, _BLOCK)):
        blocks.append(_block_columns(block, signature, policy))
    shared = set.intersection(*map(set, blocks))
    columns = {name: np.concatenate([each[name] for each in blocks]) for name in shared}
    return columns, columns.pop("is_last"), outcomes


def _block_columns(block: list[Step], signature: Signature, policy: Policy) -> Arguments:
    fields = dict(zip(Step._fields, zip(*block, strict=True), strict=True))
    columns = {
        "observations": _column(signature.observation_space, fields["observation"]),
        "next_observations": _column(signature.observation_space, fields["next_observation"]),
        "rewards": np.array(fields["reward"]),
        "terminated": np.array(fields["terminated"]),
        "is_last": np.logical_or(fields["terminated"], fields["truncated"]),
    }
    seats = [x for x in (signature.action_space, signature.opponent_space) if x is not None]
    for seat, space in enumerate(seats):
        actions, *masks = (
            [pair[seat] for pair in fields[name]] if len(seats) == 2 else fields[name]
            for name in ("action", *MASKS[0])
        )
        columns[_ACTIONS[seat]], everything = _column(space, actions), np.ones(Index(space).size)
        for name, own in zip(MASKS[seat], masks, strict=True):
            columns[name] = np.array([everything if mask is None else mask for mask in own], bool)
    if isinstance(policy, CategoricalPolicy):
        chances = _chances_taken(policy, signature, columns)
        # A network's batch rounds otherwise than one observation does, which can undo a tie.
        if chances.all():
            columns["probabilities"] = chances
    return columns


def _chances_taken(policy: CategoricalPolicy, signature: Signature, columns: Arguments) -> Floats:
    shown, masks = columns["observations"], columns["masks"]
    if isinstance(policy, UniformPolicy):
        return 1 / masks.sum(axis=1)
    if is_finite(signature.observation_space):
        index = Index(signature.observation_space)
        shown = index.elements(index.numbers(shown))
    taken = Index(signature.action_space).numbers(columns["actions"])
    return policy.distribution(shown, action_masks=masks)[np.arange(len(taken)), taken]


def _column(space: Space, elements: Sequence[Element]) -> Column:
    if not is_finite(space):
        return np.array(elements)
    index = Index(space)
    return as_column(index, np.array(list(map(index, elements))))

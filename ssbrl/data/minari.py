"""A log in a Minari dataset, with one episode at a time.

An episode with no end flag was cut off. A negative outcome is padding, unless a terminated episode
shows it and no env gives labels. Minari sorts a Dict's keys, which training matches by name.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Arguments, Column, Element, Space
from ssbrl.data.columns import MASKS, SPACES, check_loggable
from ssbrl.data.outcomes import on_last_rows
from ssbrl.interaction.mask_forms import MaskLike
from ssbrl.interaction.masks import MaskReader
from ssbrl.interaction.seats import seats
from ssbrl.interaction.signature import Signature, signature_of
from ssbrl.interaction.stream import labels_of
from ssbrl.spaces import Index, objects, plain

if TYPE_CHECKING:
    from minari import EpisodeData, MinariDataset


def dataset_arguments(dataset: "MinariDataset | str", players: int | None) -> Arguments:
    """Return the arguments of Transitions."""
    if isinstance(dataset, str):
        dataset = checks.optional_library("minari", "minari").load_dataset(dataset, download=False)
    if not hasattr(dataset, "iterate_episodes"):
        raise ValueError(
            f"Expected a Minari dataset, or the id of a local one, but got {dataset!r}."
        )
    if not isinstance(dataset.action_space, spaces.Text):
        Index(dataset.action_space, role="action")
    if not isinstance(dataset.observation_space, spaces.Text):
        check_loggable(dataset.observation_space)
    signature = _signature(dataset, checks.one_of("players", players, (None, 1, 2)))
    read_masks, episodes, outcomes = MaskReader(signature), [], []
    facts = dataset.storage.get_episode_metadata(dataset.episode_indices)
    for episode, recorded in zip(dataset.iterate_episodes(), facts, strict=True):
        # Arrow's storage takes the last row for padding, even where it holds a step.
        if n := int(recorded.get("total_steps", len(episode))):
            episodes.append(_steps(episode, n, dataset, signature) | _masks(episode, read_masks))
            outcomes.append(_outcome(episode, signature, episodes[-1]["terminated"][-1]))
    if not episodes:
        raise ValueError("The dataset is empty: it needs at least one transition.")

    shared = set.intersection(*map(set, episodes))
    arguments: Arguments = {x: np.concatenate([steps[x] for steps in episodes]) for x in shared}
    lengths = [len(steps["rewards"]) for steps in episodes]
    arguments["episodes"] = np.repeat(np.arange(len(episodes)), lengths)
    if set(outcomes) - {None, -1}:
        last = np.cumsum(lengths) - 1
        arguments["outcomes"] = on_last_rows(objects(outcomes), last, arguments["terminated"])
    for name in SPACES:  # Text is a space of names, which Transitions infers.
        space = getattr(signature, name)
        arguments[name] = None if isinstance(space, spaces.Text) else space
    return arguments | {"discount": signature.discount}


def _signature(dataset: "MinariDataset", players: int | None) -> Signature:
    """Return the dataset's spaces, with what its env adds: seats, labels and a discount."""
    observed, acted, spec = dataset.observation_space, dataset.action_space, dataset.env_spec
    signature = Signature(observed, acted)
    is_pair = isinstance(acted, spaces.Tuple | spaces.MultiDiscrete) and len(acted) == 2
    # Only an env that is registered already, since a dataset must not choose what is imported.
    is_known = spec is not None and spec.id in gym.registry
    if is_known and (spec.namespace == "ssbrl" or (is_pair and players is None)):
        with gym.make(spec.id, **spec.kwargs) as env:
            if env.action_space == acted:
                signature = replace(signature_of(env), observation_space=observed)
    if players is not None:
        own, other = seats(acted) if players == 2 else (acted, None)
        signature = replace(signature, action_space=own, opponent_space=other)
    return signature


def _steps(
    episode: "EpisodeData", n: int, dataset: "MinariDataset", signature: Signature
) -> Arguments:
    """Return an episode's columns. Without an end flag it was only cut short, and bootstraps."""
    observations = _rows(episode.observations, dataset.observation_space)
    steps = {
        "observations": observations[:-1],
        "next_observations": observations[1:],
        "rewards": episode.rewards,
        "terminated": np.asarray(episode.terminations, bool)
        if len(episode.terminations)
        else np.zeros(n, bool),
    }
    if signature.opponent_space is None:
        steps["actions"] = _rows(episode.actions, signature.action_space)
    else:
        own, other = episode.actions if isinstance(episode.actions, tuple) else episode.actions.T
        steps["actions"] = _rows(own, signature.action_space)
        steps["opponent_actions"] = _rows(other, signature.opponent_space)
    for name, column, needed in (
        ("observations", observations, n + 1),
        ("actions", steps["actions"], n),
        ("terminations", steps["terminated"], n),
    ):
        if len(column) != needed:
            raise ValueError(
                f"Episode {episode.id} has {n} rewards, so it needs {needed} {name}, but has "
                f"{len(column)}. Record it again, or drop it with dataset.filter_episodes."
            )
    return steps


def _masks(episode: "EpisodeData", read: MaskReader) -> Arguments:
    recorded, n = (episode.infos or {}).get("action_mask"), len(episode)
    if recorded is None:
        return {}
    if len(given := _one_by_one(recorded)) != n + 1:
        raise ValueError(
            f"Episode {episode.id} needs an action_mask for each of its {n + 1} observations, but "
            f"has {len(given)}."
        )
    try:
        masks = [read({"action_mask": _nested(x)}, at == n) for at, x in enumerate(given)]
    except ValueError as error:
        raise ValueError(f"In episode {episode.id}: {error}") from None
    if masks[0] is None:  # The actions are text.
        return {}
    by_seat = zip(*masks, strict=True) if isinstance(masks[0], tuple) else [masks]
    return {
        name: part
        for names, own in zip(MASKS, map(np.array, by_seat), strict=False)
        for name, part in zip(names, (own[:-1], own[1:]), strict=True)
    }


def _outcome(episode: "EpisodeData", signature: Signature, terminates: bool) -> Element:
    """Return the label in an episode's last info, or None."""
    recorded = (episode.infos or {}).get("outcome", 0)
    if np.ndim(recorded) != 1:
        return None
    outcome, labels = plain(recorded[-1]), labels_of(signature.preference)
    if not isinstance(outcome, int | float):
        return (outcome.decode() if isinstance(outcome, bytes) else outcome) or None
    # A negative number is padding, unless it is all that a terminated episode has to show.
    if np.isnan(outcome) or (outcome < 0 and (labels or not terminates)):
        return None
    return labels[int(outcome)] if labels else outcome


def _one_by_one(masks: MaskLike) -> list[MaskLike]:
    """Return a mask for each observation, from Minari's array for each of a mask's parts."""
    if not isinstance(masks, Mapping):
        return list(masks)
    parts = zip(*map(_one_by_one, masks.values()), strict=True)
    return [dict(zip(masks, each, strict=True)) for each in parts]


def _nested(mask: MaskLike) -> MaskLike:
    """Return a mask with its tuples back, which Minari stores under the keys _index_0 or 0."""
    if not isinstance(mask, Mapping):
        return mask
    parts = {key.removeprefix("_index_"): _nested(part) for key, part in mask.items()}
    return tuple(parts[str(at)] for at in range(len(parts))) if "0" in parts else parts


def _rows(elements: Element, space: Space) -> Column:
    """Return one array with a row for each element, whatever the nesting of their space."""
    if isinstance(elements, tuple | Mapping):
        index = Index(space)
        return index.columns(index.numbers(elements))
    return np.asarray(elements)

"""A log in a Minari dataset, with one episode at a time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from ssbrl import checks
from ssbrl.aliases import Element, Space
from ssbrl.data.columns import Arguments, Column, check_loggable
from ssbrl.spaces import Index

if TYPE_CHECKING:
    from minari import EpisodeData, MinariDataset


def dataset_arguments(dataset: "MinariDataset | str") -> Arguments:
    """Return the arguments of Transitions."""
    if isinstance(dataset, str):
        dataset = checks.optional_library("minari", "minari").load_dataset(dataset, download=False)
    if not hasattr(dataset, "iterate_episodes"):
        raise ValueError(
            f"Expected a Minari dataset, or the id of a local one, but got {dataset!r}."
        )
    observed, acted = dataset.observation_space, dataset.action_space
    if not isinstance(acted, spaces.Text):
        Index(acted, role="action")
    if not isinstance(observed, spaces.Text):
        check_loggable(observed)
    episodes = [_steps(each, observed, acted) for each in dataset.iterate_episodes() if len(each)]
    if not episodes:
        raise ValueError("The dataset is empty: it needs at least one transition.")
    shared = set.intersection(*map(set, episodes))
    return {name: np.concatenate([steps[name] for steps in episodes]) for name in shared} | {
        # Text is a space of names, which Transitions infers.
        "observation_space": None if isinstance(observed, spaces.Text) else observed,
        "action_space": None if isinstance(acted, spaces.Text) else acted,
    }


def _steps(episode: "EpisodeData", observed: Space, acted: Space) -> Arguments:
    """Return an episode's columns. Without an end flag it was only cut short, and bootstraps."""
    n = len(episode)
    observations, actions = _rows(episode.observations, observed), _rows(episode.actions, acted)
    ended = np.asarray(episode.terminations, dtype=bool) if len(episode.terminations) else [0] * n
    for name, column, needed in (
        ("observations", observations, n + 1),
        ("actions", actions, n),
        ("terminations", ended, n),
    ):
        if len(column) != needed:
            raise ValueError(
                f"Episode {episode.id} has {n} rewards, so it needs {needed} {name}, but has "
                f"{len(column)}. Record it again, or drop it with dataset.filter_episodes."
            )
    steps = {
        "observations": observations[:-1],
        "next_observations": observations[1:],
        "actions": actions,
        "rewards": episode.rewards,
        "terminated": ended,
    }
    masks = (episode.infos or {}).get("action_mask")
    if masks is not None and isinstance(acted, spaces.Discrete):
        if np.shape(masks) != (n + 1, acted.n):
            raise ValueError(
                f"Episode {episode.id} needs an action_mask for each observation, of shape "
                f"({n + 1}, {acted.n}) in all, but has shape {np.shape(masks)}."
            )
        steps |= {"masks": masks[:-1], "next_masks": masks[1:]}
    return steps


def _rows(elements: Element, space: Space) -> Column:
    """Return one array with a row for each element, whatever the nesting of their space."""
    if isinstance(elements, tuple | Mapping):
        index = Index(space)
        return index.columns(index.numbers(elements))
    return np.asarray(elements)

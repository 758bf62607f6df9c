"""What a policy does in each state of a log, as a table."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ssbrl.aliases import Element, Floats, Ints
from ssbrl.cli.outputs import save_table
from ssbrl.cli.text import print_table, shown
from ssbrl.data import Transitions
from ssbrl.estimation.choices import mean_chances, members
from ssbrl.policies import CategoricalPolicy, Policy
from ssbrl.spaces import Index, is_table, objects

if TYPE_CHECKING:
    import pandas as pd

HEADER = ("observation", "action", "probability", "times_logged")
PREVIEW = 12


class Played(NamedTuple):
    """A policy beside the log, over S states and A actions."""

    log: Transitions
    observations: Element  # a batch of S
    actions: list[Element]
    learnt: Floats  # [S, A], the policy's chances
    logged: Ints  # [S, A], how often each action was taken

    def shares(self, states: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """Return each action's share [A] of the rows in some states: learnt, and logged."""
        logged = self.logged[states]
        return logged.sum(axis=1) @ self.learnt[states] / logged.sum(), logged.sum(0) / logged.sum()


def played(log: Transitions, policy: Policy, player: int) -> Played:
    """Return the states in their order if they are counted, and otherwise in the log's."""
    mixture = members(log, policy, player)
    parts = [(share, each) for share, each in mixture if isinstance(each, CategoricalPolicy)]
    if len(parts) < len(mixture):
        raise ValueError("The policy is saved, but gives no probabilities to put in a table.")
    if log.is_countable:  # Some states may only have been entered.
        states, masks = log.counts.states, log.counts.masks[player]
        observations = log.observations_of(states)
        chances = [share * x.distribution(observations, action_masks=masks) for share, x in parts]
        learnt = np.sum(chances, axis=0)
    else:
        firsts = np.sort(np.unique(log.states, return_index=True)[1])
        states, learnt = log.states[firsts], mean_chances(log, firsts, mixture, player)
        observations = log.observations_of(states)
    order, logged = np.argsort(states), np.zeros(learnt.shape, dtype=np.int64)
    places = order[np.searchsorted(states, log.states, sorter=order)]
    np.add.at(logged, (places, log.reply_numbers if player else log.action_numbers), 1)
    actions = Index(mixture[0][1].action_space)
    names = [plain_name(actions.element(number)) for number in range(actions.size)]
    return Played(log, observations, names, learnt.round(6), logged)


def write(path: Path, played: Played) -> None:
    table = _table(played)
    save_table(path, list(table), table)


def preview(played: Played) -> None:
    table = _table(played)
    rows = table.head(PREVIEW).itertuples(index=False)
    print()
    print_table(list(table), [[*map(shown, row[:-2]), *row[-2:]] for row in rows])
    if len(table) > PREVIEW:
        print(f"and {len(table) - PREVIEW:,} more rows")


def plain_name(label: Element) -> Element:
    """Return a state's name as one cell of a table."""
    label = label.tolist() if isinstance(label, np.ndarray | np.void) else label
    if not isinstance(label, list | tuple):
        return label
    return label[0] if len(label) == 1 else f"({', '.join(map(str, label))})"


def _table(played: Played) -> "pd.DataFrame":
    """Return a row for each action that the policy may take in each state."""
    import pandas as pd

    states, actions = np.nonzero(played.learnt)
    columns = played.log.columns
    if is_table(played.log.observation_space) and len(columns.names) > 1:
        observed = columns.decode(columns.encode(played.observations)[states])
    else:
        names = objects([plain_name(each) for each in played.observations.tolist()])
        observed = pd.DataFrame({HEADER[0]: names[states]})
    taken = (objects(played.actions)[actions], *(x[states, actions] for x in played[-2:]))
    return pd.concat([observed, pd.DataFrame(dict(zip(HEADER[1:], taken, strict=True)))], axis=1)

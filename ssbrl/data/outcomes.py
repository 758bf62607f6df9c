"""A log's outcomes: labels, or records of several columns."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ssbrl import checks
from ssbrl.aliases import Bools, Column, Element, Ints
from ssbrl.data.columns import numbered
from ssbrl.models.sampler import NO_OUTCOME
from ssbrl.spaces import is_blank, is_missing, plain


class Record(dict[Hashable, Any]):
    """An outcome of several columns: a dict that never changes, and so can be hashed.

    A blank is None, since NaN would not equal itself.
    """

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (dict(self),)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("A log's outcome cannot be changed. Edit a copy: dict(outcome).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse  # type: ignore[assignment]


def numbered_outcomes(
    outcomes: ArrayLike | None, n: int, terminated: Bools | None
) -> tuple[tuple[Element, ...], Ints]:
    """Return the distinct outcomes, sorted, and each row's number among them or NO_OUTCOME.

    A record that is blank throughout is an outcome only on a row [n] that is marked as terminated.
    """
    if outcomes is None:
        return (), np.full(n, NO_OUTCOME)
    items = _listed(outcomes)
    if not isinstance(items, list | tuple) or len(items) != n:
        raise ValueError(
            f"outcomes must have {n} entries, one for each row, with None where there is none."
        )
    if not {dict, Record}.isdisjoint(map(type, items)):
        items = list(map(_record, items, [False] * n if terminated is None else terminated))
    distinct, which = numbered(list(items))
    order = [at for at, item in enumerate(distinct) if not is_missing(item)]
    with suppress(TypeError, ValueError):  # Outcomes need not have an order.
        order = sorted(order, key=distinct.__getitem__)
    labels, positions = [plain(distinct[at]) for at in order], np.full(len(distinct), NO_OUTCOME)
    positions[order] = np.arange(len(order))
    # A column of whole numbers turns to floats as soon as it has a gap.
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = list(map(int, labels))
    return tuple(labels), positions[which]


def on_last_rows(outcomes: Column, last: Ints, terminated: Bools) -> Column | None:
    """Return a column of episodes' outcomes, or None if one terminated without any."""
    if any(map(is_missing, numbered(outcomes[terminated[last]].tolist())[0])):
        return None
    column = np.full(len(terminated), None)
    column[last] = outcomes
    return column


def _listed(outcomes: Any) -> Any:
    """Return a table's rows as records, and a matrix's as tuples."""
    if hasattr(outcomes, "columns"):
        names = list(outcomes.columns)
        if not 0 < len(names) == len(set(names)):
            raise ValueError(
                "A table of outcomes needs columns, each with a name of its own, but has "
                f"[{checks.listing(names)}]."
            )
        cells = [[None if is_blank(x) else x for x in outcomes[name].to_list()] for name in names]
        return [Record(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]
    items = outcomes.tolist() if hasattr(outcomes, "tolist") else outcomes
    items = items.to_list() if hasattr(items, "to_list") else items  # as polars spells it
    return list(map(tuple, items)) if getattr(outcomes, "ndim", 1) > 1 else items


def _record(item: Element, is_ending: bool) -> Element:
    """Return a dict as a record, or as None if it stands for no outcome."""
    if type(item) is dict:
        item = Record((name, None if is_blank(x) else plain(x)) for name, x in item.items())
    is_void = type(item) is Record and not is_ending and all(x is None for x in item.values())
    return None if is_void else item

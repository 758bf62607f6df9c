"""The attributes of a user's agent as a tree that a file can hold, with every type kept."""

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

import numpy as np
from gymnasium import spaces

from ssbrl.io.archive import Savable

_FACTORIES = {kind.__name__: kind for kind in (int, float, bool, list, set, dict)}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}


def to_tree(value: Any) -> Any:
    """Return a value's tree, or raise TypeError and name the part that has none."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str) or isinstance(value, spaces.Space):
        return value
    if isinstance(value, Savable) and kind.__module__.startswith("ssbrl."):
        return value
    if kind is np.ndarray and not value.dtype.hasobject:
        return value
    if isinstance(value, np.number | np.bool_ | np.str_) and np.ndim(value.item()) == 0:
        return ["scalar", value.dtype.str, value.item()]
    if kind in _COLLECTIONS.values():
        items = sorted(value, key=repr) if kind in (set, frozenset) else value  # For digests.
        return [kind.__name__, None, [to_tree(item) for item in items]]
    if kind is deque:
        return ["deque", value.maxlen, [to_tree(item) for item in value]]
    if kind in _MAPPINGS.values():
        return [kind.__name__, None, [[to_tree(key), to_tree(item)] for key, item in value.items()]]
    if kind is defaultdict and value.default_factory in _FACTORIES.values():
        return ["defaultdict", value.default_factory.__name__, to_tree(dict(value))]
    raise TypeError(f"a {kind.__name__}" + " with a function of yours" * (kind is defaultdict))


def from_tree(tree: Any) -> Any:
    """Return the value that a tree stands for."""
    if not isinstance(tree, list):
        return tree
    kind, detail, content = tree
    if kind == "scalar":
        return np.dtype(detail).type(content)
    if kind == "defaultdict":
        return defaultdict(_FACTORIES[detail], from_tree(content))
    if kind in _MAPPINGS:
        return _MAPPINGS[kind]({from_tree(key): from_tree(item) for key, item in content})
    items = map(from_tree, content)
    return deque(items, detail) if kind == "deque" else _COLLECTIONS[kind](items)

"""The file format: a zip of one JSON manifest and plain arrays.

A tree may hold None, numbers, strings, lists, tuples, dicts with string keys, arrays, Gymnasium
spaces and `Savable` objects. A user's function is stored as nothing but the key that it had, and a
class as that and its name.

The zip holds manifest.json, and arrays 0.npy, 1.npy and so on, which are read without pickle. The
manifest is {"format": "ssbrl", "version": 3, "content": ...}. The content's "object" is what was
saved. A checkpoint adds "run", with digests of its settings, its history, its position and the
version that began it. A sweep's run has "settings", "seed" and "rows". These stand for values:

    {"$object": kind, "settings": ..., "state": ...}   a class in KINDS or in `load`'s classes
    {"$array": n}          the array n.npy
    {"$tuple": [...]}      a tuple
    {"$float": "nan"}      NaN or an infinity, which version 1 wrote bare
    {"$space": kind, ...}  a Gymnasium space and its arguments
    {"$function": name}    something that `load` must be given. A class also has "class", and
                           "library" if it is one that classes.py can find.

Boosted trees are kept as LightGBM's text. A file is written under a hidden name, flushed and then
renamed, and one that is replaced keeps its permissions.
"""

import hashlib
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces

from ssbrl.io.classes import library_class, library_of
from ssbrl.spaces import Columns, Names, Points, named, plain

FORMAT = "ssbrl"
VERSION = 3

Tree: TypeAlias = dict[str, Any]
PathLike: TypeAlias = str | os.PathLike[str]

_SPACE_ARGUMENTS = {
    spaces.Box: ("low", "high", "dtype"),
    spaces.Dict: ("spaces",),
    spaces.Discrete: ("n", "start"),
    spaces.MultiBinary: ("n",),
    spaces.MultiDiscrete: ("nvec", "start", "dtype"),
    spaces.Tuple: ("spaces",),
    Names: ("names",),
    Points: ("points",),
    Columns: ("names", "levels"),
}
_SPACES: dict[str, Any] = {space.__name__: space for space in _SPACE_ARGUMENTS}


class _MissingError(ValueError):
    """A sound file that cannot be loaded as things stand."""


class Savable:
    """An object that is rebuilt as `cls(**settings)` and then handed back what it has learnt."""

    def get_settings(self) -> Tree:
        """Return the constructor's arguments."""
        raise NotImplementedError

    def get_state(self) -> Tree:
        """Return what has been learnt."""
        return {}

    def set_state(self, state: Tree) -> None:
        """Take back what `get_state` returned."""

    @classmethod
    def from_settings(cls, settings: Tree) -> Self:
        return cls(**settings)


def write(path: PathLike, tree: Tree) -> None:
    encode = _Encoder()
    manifest = {"format": FORMAT, "version": VERSION, "content": encode(tree)}
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1) as box:
        box.writestr("manifest.json", json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encode.arrays):
            with box.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: PathLike) -> Tree:
    """Return a file's tree. Objects and functions stay as tagged dicts until `revive`."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as box:
                manifest = json.loads(box.read("manifest.json"))
                if manifest["format"] != FORMAT:
                    raise ValueError(f"its format is {manifest['format']!r}")
                if manifest["version"] <= VERSION:
                    return dict(_decode(manifest["content"], box))
        except Exception as error:  # The zip, JSON and NumPy readers each have their own.
            raise damaged(path, error) from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, newer than this ssbrl reads "
        f"({VERSION}). Upgrade ssbrl."
    )


def revive(
    path: PathLike, tree: Any, kinds: Mapping[str, type[Savable]], functions: Mapping[str, Any]
) -> Any:
    """Return part of a file's tree, with its objects built and its functions supplied."""
    supplied = []

    def given(node: Tree) -> Any:
        key, name = node["$function"], node.get("class", "")
        if "library" in node:
            return library_class(node["library"], name)
        if not (found := [each for each in (name, key) if each in functions]):
            raise _MissingError(
                f"was saved with your own `{name or key}`, and code is never stored. Pass it "
                f"again: load(path, {f'classes=[{name}]' if name else f'{key}=...'})."
            )
        supplied.append(found[0])
        return functions[found[0]]

    def revived(node: Any) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(map(revived, node))
        if not isinstance(node, dict):
            return node
        if "$function" in node:
            return given(node)
        if (kind := node.get("$object")) and kind not in kinds:
            raise _MissingError(
                f"holds a {kind!r}, which a newer ssbrl may know. If that is a class of yours, "
                f"pass it: load(path, classes=[{kind}])."
            )
        parts = {key: revived(value) for key, value in node.items()}
        if "$space" in parts:
            space = _SPACES[parts.pop("$space")]
            if columns := parts.pop("columns", None):
                return named(space(**parts), columns)
            # Pairs, because Gymnasium would sort the keys of a dict.
            return space(list(parts["spaces"].items())) if space is spaces.Dict else space(**parts)
        if not kind:
            return parts
        built = kinds[kind].from_settings(parts["settings"])
        built.set_state(parts["state"])
        return built

    try:
        return revived(tree)
    except _MissingError as error:
        raise ValueError(f"{path} {error}") from None
    except (AssertionError, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        if supplied:
            raise ValueError(f"{path} does not fit the `{supplied[-1]}` given: {error}") from error
        raise damaged(path, error) from error


def functions_in(tree: Any) -> dict[str, Any]:
    """Return the functions that saving would leave out, by the names that `load` asks for."""
    encode = _Encoder()
    encode(tree)
    return encode.functions


def digest(value: Any) -> str:
    """Return a fingerprint that two values share when they would be saved alike."""
    encode = _Encoder(for_digest=True)
    text = json.dumps(encode(value), sort_keys=True)
    fingerprint = hashlib.sha256(text.encode())
    for array in encode.arrays:
        fingerprint.update(f"{array.dtype}{array.shape}".encode())
        fingerprint.update(np.ascontiguousarray(array).view(np.uint8).data)
    return fingerprint.hexdigest()[:16]


def damaged(path: PathLike, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged, or is not a file that ssbrl saved ({cause}).")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of path only once it is whole and on disk."""
    target = writable(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(draft, "wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def writable(path: PathLike) -> Path:
    """Return path if a file could stand there, so that long work need not end in a failed write."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first.")
    is_locked = target.exists() and not (target.is_file() and os.access(target, os.W_OK))
    if is_locked or not os.access(target.resolve().parent, os.W_OK):
        raise PermissionError(f"Cannot write a file at {path}. Choose another place.")
    return target


class _Encoder:
    """Turns a tree into what JSON holds, and sets its arrays and functions aside."""

    def __init__(self, *, for_digest: bool = False) -> None:
        self.arrays: list[np.ndarray] = []
        self.functions: Tree = {}
        # Earlier checkpoints hold digests, which therefore leave out what version 2 added.
        self.for_digest = for_digest

    def __call__(self, value: Any, key: str = "function") -> Any:
        value = plain(value)
        if isinstance(value, float) and not (math.isfinite(value) or self.for_digest):
            return {"$float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.dtype):
            return value.name
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"$array": len(self.arrays) - 1}
        if isinstance(value, list | tuple):
            items = [self(item, key) for item in value]
            return items if isinstance(value, list) else {"$tuple": items}
        if type(value) in _SPACE_ARGUMENTS:
            arguments = {name: getattr(value, name) for name in _SPACE_ARGUMENTS[type(value)]}
            if type(value) is spaces.Discrete and value.dtype != np.int64 and not self.for_digest:
                arguments["dtype"] = value.dtype
            if hasattr(value, "columns") and not self.for_digest:
                arguments["columns"] = value.columns
            return {"$space": type(value).__name__, **self(arguments)}
        if isinstance(value, Savable):
            parts = {"settings": value.get_settings(), "state": value.get_state()}
            return {"$object": type(value).__name__, **self(parts)}
        if isinstance(value, Mapping) and all(isinstance(k, str) and k[:1] != "$" for k in value):
            return {name: self(item, name) for name, item in value.items()}
        if isinstance(value, type) and not self.for_digest:
            self.functions |= {key: value, value.__name__: value}
            node = {"$function": key, "class": value.__name__}
            return node | {"library": library} if (library := library_of(value)) else node
        if callable(value):
            self.functions[key] = value
            return {"$function": key}
        raise ValueError(
            f"Cannot save {value!r} (in {key!r}) without pickle. Use strings, numbers, tuples or "
            "arrays for labels and settings."
        )


def _decode(node: Any, box: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return [_decode(item, box) for item in node]
    if not isinstance(node, dict):
        return node
    if "$float" in node:
        return float(node["$float"])
    if "$tuple" in node:
        return tuple(_decode(node["$tuple"], box))
    if "$array" in node:
        with box.open(f"{node['$array']}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            # The zip's checksum is only verified once a member is read to its end.
            if member.read():
                raise ValueError("an array is longer than its header says")
            return array
    return {key: _decode(value, box) for key, value in node.items()}

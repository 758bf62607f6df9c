"""Options that several commands share: NAME=VALUE pairs, and the files to write."""

import argparse
from pathlib import Path

from ssbrl.io.archive import PathLike, writable


def add_pairs(parser: argparse.ArgumentParser, flag: str, form: str, meaning: str) -> None:
    text = f"{meaning}; may be repeated"
    parser.add_argument(flag, action="append", default=[], metavar=form, help=text)


def pairs_in(texts: list[str], usage: str) -> dict[str, str]:
    """Return the text after each name's equals sign. An error begins with `usage`."""
    for text in texts:
        if "=" not in text:
            raise ValueError(f"{usage}, but got {text!r}.")
    return {name.strip(): value for name, value in (text.split("=", 1) for text in texts)}


def distinct_outputs(outputs: dict[str, PathLike], taken: dict[str, Path]) -> list[Path]:
    """Return each option's path, once sure that none would replace another or a `taken` one.

    outputs: the path that each option names.
    taken: the files that must be kept, each under the words that an error calls it by.
    """
    taken, paths = dict(taken), list(map(writable, outputs.values()))
    for option, path in zip(outputs, paths, strict=True):
        for role, other in taken.items():
            is_linked = path.exists() and other.exists() and path.samefile(other)
            if is_linked or path.resolve() == other.resolve():
                raise ValueError(f"Cannot write {path}: it is {role}. Give {option} another name.")
        taken[f"the file for {option}"] = path
    return paths

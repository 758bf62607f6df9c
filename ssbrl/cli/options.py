"""Options that several commands share: NAME=VALUE pairs."""

import argparse


def add_pairs(parser: argparse.ArgumentParser, flag: str, form: str, meaning: str) -> None:
    text = f"{meaning}; may be repeated"
    parser.add_argument(flag, action="append", default=[], metavar=form, help=text)


def pairs_in(texts: list[str], usage: str) -> dict[str, str]:
    """Return the text after each name's equals sign. An error begins with `usage`."""
    for text in texts:
        if "=" not in text:
            raise ValueError(f"{usage}, but got {text!r}.")
    return {name.strip(): value for name, value in (text.split("=", 1) for text in texts)}

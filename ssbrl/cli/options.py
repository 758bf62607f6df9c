"""The forms of options: NAME=VALUE pairs, and lists of names."""

import argparse
import csv


def add_pairs(parser: argparse._ActionsContainer, flag: str, form: str, meaning: str) -> None:
    text = f"{meaning}; may be repeated"
    parser.add_argument(flag, action="append", default=[], metavar=form, help=text)


def pairs_in(texts: list[str], usage: str) -> dict[str, str]:
    """Return the text after each name's equals sign. An error begins with `usage`."""
    for text in texts:
        if "=" not in text:
            raise ValueError(f"{usage}, but got {text!r}.")
    return {name.strip(): value.strip() for name, value in (text.split("=", 1) for text in texts)}


def names_in(text: str) -> list[str]:
    """Return the names between commas. One that holds a comma is in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]

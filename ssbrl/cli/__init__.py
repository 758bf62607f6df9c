"""The `ssbrl` command. Each subcommand's module has `configure(parser)` and `run(arguments)`."""

import argparse
import gc
import sys
from collections.abc import Sequence

import gymnasium as gym

from ssbrl.cli import fit, lottery, reproduce, solve, train
from ssbrl.cli.text import for_people
from ssbrl.errors import ConvergenceError

COMMANDS = {"train": train, "solve": solve, "fit": fit, "lottery": lottery, "reproduce": reproduce}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours. Compiling makes garbage, and the imports hold none.
        gc.freeze()
    parser = argparse.ArgumentParser(
        prog="ssbrl",
        description="Learn policies that cannot be beaten.",
        epilog="Start with: ssbrl train Millionaire. Every command has its own --help.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for name, module in COMMANDS.items():
        summary, _, examples = str(module.__doc__).partition("\n\n")
        layout = argparse.RawDescriptionHelpFormatter
        module.configure(
            commands.add_parser(
                name, help=summary, description=summary, epilog=examples, formatter_class=layout
            )
        )
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help()
        return 2
    try:
        with for_people():
            COMMANDS[arguments.command].run(arguments)
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        return 1
    except (ConvergenceError, ImportError, OSError, ValueError, gym.error.Error) as error:
        print(f"ssbrl {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0

"""`python -m ssbrl` is the `ssbrl` command."""

from ssbrl.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

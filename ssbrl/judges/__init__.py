"""A costly, noisy judge: its file of verdicts, and its models of them."""

from ssbrl.judges.judge import Judge

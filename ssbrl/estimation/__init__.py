"""Estimates of a policy from a log that another policy wrote."""

from ssbrl.estimation.measures import compare, evaluate

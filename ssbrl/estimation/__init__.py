"""Estimates of a policy from a log that another policy wrote."""

"""Cautious learning from the counts of a log: ModelBasedMinimax, and ModelBasedSSB on a log."""

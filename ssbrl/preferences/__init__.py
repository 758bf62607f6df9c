"""Preferences between outcomes, and the lotteries that they make unbeatable."""

from ssbrl.preferences.preference import Comparator, Preference, judge

__all__ = ["Comparator", "Preference", "judge"]

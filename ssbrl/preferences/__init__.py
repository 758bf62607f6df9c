from typing import TypeAlias

from ssbrl.preferences.all_pairs import AllPairs
from ssbrl.preferences.preference import Preference, as_relation, latest
from ssbrl.preferences.priorities import Priorities, outcome_keys
from ssbrl.preferences.relation import Comparator, Outcome, Relation

# What a user may give as a preference; Priorities and a Judge are Comparators.
PreferenceLike: TypeAlias = Preference | Comparator

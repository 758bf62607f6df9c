from typing import TypeAlias

from ssbrl.preferences.all_pairs import AllPairs
from ssbrl.preferences.preference import Preference
from ssbrl.preferences.priorities import Priorities
from ssbrl.preferences.relation import Comparator, Outcome, Relation, as_relation

# What a user may give as a preference; Priorities and a Judge are Comparators.
PreferenceLike: TypeAlias = Preference | Comparator

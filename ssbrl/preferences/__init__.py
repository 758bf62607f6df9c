from typing import TypeAlias

from ssbrl.preferences.judge import Judge
from ssbrl.preferences.preference import Preference
from ssbrl.preferences.relation import Comparator, Outcome, Relation, as_relation

# What a user may give as a preference. `as_relation` turns it into the one protocol.
PreferenceLike: TypeAlias = Preference | Judge | Comparator

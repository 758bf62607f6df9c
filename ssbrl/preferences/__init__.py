from typing import TypeAlias

from ssbrl.preferences.preference import Preference
from ssbrl.preferences.relation import Comparator, Outcome, Relation, as_relation

# What a user may give as a preference; a Judge is a Comparator. `as_relation` makes them alike.
PreferenceLike: TypeAlias = Preference | Comparator

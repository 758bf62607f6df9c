"""What WithOutcomes adds to an env, apart from the env itself, so that a model can be given it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ssbrl.errors import NoModelError
from ssbrl.io.archive import digest
from ssbrl.models.augmentation import Augmentation
from ssbrl.models.episode import Episode, UntrackedError
from ssbrl.preferences import Outcome

UNKNOWN = -1
# What `observe` calls each fact of an Episode that depends on its past.
FACTS = {"time": "length", "return": "total_reward", "start": "start"}

# The last observation's number, whether it terminated, the length, the first observation's
# number, and then the total of each objective.
Ending: TypeAlias = Sequence[Any]


class OutcomeRules:
    """The horizon, what is observed, and the outcome function, which is asked once for each ending.

    function: or None, if it is not to hand. Then only the endings in `known` have an outcome.

    read: the facts that the function has asked for. It is shown no others, so that it must ask.
    known: the number of the outcome of each Ending so far, with 0 for the facts that are not read.
    """

    def __init__(
        self,
        augmentation: Augmentation,
        horizon: int | None,
        function: Callable[[Episode], Outcome] | None,
        read: set[str],
    ) -> None:
        self.augmentation, self.horizon, self.function = augmentation, horizon, function
        self.read = read
        self.known: dict[Ending, int] = {}

    @property
    def remembered(self) -> set[str]:
        """The facts that a state has to hold, since they are observed or read."""
        return self.read | {FACTS[name] for name in self.augmentation.shown}

    def learn(self, facts: set[str]) -> None:
        """Note that the function reads some facts."""
        if facts - self.read:
            self.read |= facts
            self.known.clear()

    def is_like(self, other: "OutcomeRules") -> bool:
        """Say whether other rules are the same, but perhaps for their function."""
        own, theirs = (digest([x.horizon, x.augmentation.get_settings()]) for x in (self, other))
        return own == theirs

    def outcome(self, ending: Ending, number: Callable[[Outcome], int], seen: int = UNKNOWN) -> int:
        """Return the number of an ending's outcome, or raise UntrackedError as `read` grows.

        seen: the number that it had in play, if it has been played.
        """
        observation, terminated, length, start, *total = ending
        length, start = length * ("length" in self.read), start * ("start" in self.read)
        total = total if "total_reward" in self.read else [0.0] * len(total)
        if (key := (observation, terminated, length, start, *total)) in self.known:
            return self.known[key]
        if self.function is None or observation == UNKNOWN:
            return seen if seen == UNKNOWN else self.known.setdefault(key, seen)
        facts: dict[str, Any] = {"length": int(length)}
        facts["total_reward"] = total[0] if len(total) == 1 else np.array(total)
        facts["start"] = self.augmentation.inner_element(int(start))
        last = self.augmentation.inner_element(int(observation))
        try:
            found = self.function(Episode(last, bool(terminated), {x: facts[x] for x in self.read}))
        except UntrackedError as error:
            if error.args[0] == "info":
                raise NoModelError(
                    "The outcome function reads episode.info, which a model does not have. Use "
                    "the observation, the return or the length, or estimate with evaluate."
                ) from None
            self.learn({error.args[0]})
            raise
        self.known[key] = number(found)
        return self.known[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": None}  # It is often a lambda, which cannot be pickled.

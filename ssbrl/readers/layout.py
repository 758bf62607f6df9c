"""Where a table holds each part of a log."""

from itertools import count, takewhile

from ssbrl.io.tables import Table
from ssbrl.readers.roles import Given, Places, Roles, Titles

# Each role, with the argument of Transitions that it fills. A step only puts the rows in order.
ARGUMENTS = {
    "episode": "episodes",
    "observation": "observations",
    "action": "actions",
    "opponent_action": "opponent_actions",
    "reward": "rewards",
    "next_observation": "next_observations",
    "terminated": "terminated",
    "truncated": "truncated",
    "outcome": "outcomes",
    "probability": "probabilities",
    "available": "masks",
    "next_available": "next_masks",
    "opponent_available": "opponent_masks",
    "next_opponent_available": "next_opponent_masks",
}
LOG = Roles(
    "fit",
    {role: (role,) for role in (*ARGUMENTS, "step")}
    | {"truncated": ("truncated", "truncations", "timeouts")},
    exclusive=("observation", "action", "opponent_action"),
    several=("observation", "next_observation", "outcome"),
)
# Words that a table may well use for something else. Unless mapped, they are only guessed at.
COMMON_WORDS = ("episode", "step", "truncated", "outcome", "probability", "available")


def given_for(table: Table, columns: Titles) -> Given:
    """Return the user's mapping, over any that `to_frame` left on the table."""
    given, kept = LOG.given(columns), table.attrs.get("columns")
    if not isinstance(kept, dict):
        return given
    kept = LOG.given({role: kept[role] for role in kept if role in LOG.titles})
    return {role: titles for role, titles in kept.items() if {*titles} <= {*table.header}} | given


def places_of(table: Table, given: Given) -> Places:
    """Return where each role's columns are. A role that has none is left out."""
    places = LOG.places(table, given)
    taken = {place for role in places.keys() & given for place in places[role]}
    for role in COMMON_WORDS:
        if role not in given and taken.intersection(places.get(role, ())):
            del places[role]
    _add_observations(table, given, places)
    _check_needed(table, given, places)
    # Over several steps, a reward may well be part of the state that it is paid in.
    for role in ("outcome", "reward") if are_single_decisions(places) else ("outcome",):
        for place in {*places.get(role, ())} & {*places.get("observation", ())}:
            raise ValueError(
                f"The column {table.header[place]!r} is in both the observation and the {role}, "
                "but a policy may see only what was known before its decision. Leave it out of "
                "the observation."
            )
    return places


def are_single_decisions(places: Places) -> bool:
    """Say whether each row is an episode, since no column links it to another."""
    return places.keys().isdisjoint({"episode", "next_observation", "terminated", "truncated"})


def _check_needed(table: Table, given: Given, places: Places) -> None:
    lacking = [] if "observation" in (*given, *places) else ["observation"]
    lacking += [] if "action" in places else ["action"]
    lacking += [] if places.keys() & {"reward", "outcome"} else ["reward"]
    if declined := given.keys() & lacking:
        raise ValueError(f"A log needs a column for {min(declined)}.")
    if "action" in lacking and table.has("action"):
        raise ValueError("The action cannot be part of the observation, which comes before it.")
    if lacking:
        notes = {
            "observation": " An observation may be several columns, as in observation=age,sex.",
            "reward": " With an 'outcome', as from ssbrl fit --priorities, a log needs none.",
        }
        raise ValueError(LOG.lack(table, lacking) + "".join(notes.get(x, "") for x in lacking))


def _add_observations(table: Table, given: Given, places: Places) -> None:
    """Find observation_0, observation_1 and so on, and each observed column's next_NAME."""
    if "observation" not in (*given, *places):
        parts = takewhile(table.has, map("observation_{}".format, count()))
        if found := [LOG.place(table, "observation", title) for title in parts]:
            places["observation"] = found
    observed = places.get("observation", [])
    following = [f"next_{table.header[place]}" for place in observed]
    if "next_observation" not in given and len(observed) != len(places.get("next_observation", ())):
        places.pop("next_observation", None)
        if any(map(table.has, following)):
            role = "next_observation"
            places[role] = [LOG.place(table, role, title) for title in following]
    if len(places.get("next_observation", observed)) != len(observed):
        raise ValueError("observation and next_observation need as many columns as each other.")

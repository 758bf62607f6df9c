"""What `ssbrl fit` says of a log, and of a policy beside the logged behaviour."""

import textwrap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from ssbrl.agents.fitted.rule import Rule
from ssbrl.cli.departures import Departures
from ssbrl.cli.policy_table import PREVIEW, Played, plain_name, preview
from ssbrl.cli.text import print_table, shown
from ssbrl.data import Transitions
from ssbrl.estimation.cross_validation import Scores
from ssbrl.metrics import Estimate

CONFIDENCE = 0.95
MOST_OUTCOMES = 8
LEARNT, RULE, LOGGED, LOG = "learnt policy", "short rule", "logged behaviour", "the log"


class Report(NamedTuple):
    """The estimates for a policy and for any short rule that sums it up, by name."""

    own: Scores
    of_rule: Scores | None

    @property
    def single(self) -> str:
        return f"always {shown(plain_name(self.own.single_action))}"

    @property
    def policies(self) -> dict[str, Scores]:
        return {LEARNT: self.own} | ({RULE: self.of_rule} if self.of_rule else {})

    @property
    def values(self) -> dict[str, Estimate]:
        """Empty where nothing is ever paid."""
        own = self.own
        if own.measure != "return" and not own.logged.high > own.logged.low:
            return {}
        single = {self.single: own.single_value} if own.single_value else {}
        return {x: each.value for x, each in self.policies.items()} | single | {LOGGED: own.logged}

    @property
    def gains(self) -> dict[str, dict[str, Estimate]]:
        """By rival, and then by policy."""
        return self._by_rival(lambda each: (each.gain, each.gain_over_single))

    @property
    def win_ratios(self) -> dict[str, dict[str, Estimate]]:
        """Likewise. Empty without a preference."""
        return self._by_rival(lambda each: (each.win_ratio, each.win_ratio_over_single))

    def _by_rival(
        self, measure: Callable[[Scores], tuple[Estimate | None, Estimate | None]]
    ) -> dict[str, dict[str, Estimate]]:
        found: dict[str, dict[str, Estimate]] = {}
        for name, each in self.policies.items():
            over_log, over_single = measure(each)
            # A win ratio is NaN where every pair ties.
            if over_log and not np.isnan(over_log.mean):
                found.setdefault(LOG, {})[name] = over_log
            is_same_rival = np.array_equal(each.single_action, self.own.single_action)
            if over_single and not np.isnan(over_single.mean) and is_same_rival:
                found.setdefault(self.single, {})[name] = over_single
        return found

    @property
    def chances(self) -> dict[str, dict[str, Estimate]]:
        """By outcome, for the likeliest, and then by policy."""
        chances = self.own.chances
        likeliest = sorted(chances, key=lambda x: -max(map(float, chances[x])))[:MOST_OUTCOMES]
        return {
            shown(label): dict(zip((LEARNT, LOGGED), chances[label], strict=True))
            for label in chances
            if label in likeliest
        }

    @property
    def verdict(self) -> str:
        """Whether the log shows that the policy beats the best single action, and the log."""
        if (gain := self.own.gain_over_single) is None:
            return self.own.verdict
        shows = "shows a gain over" if gain.low > 0 else "does not show a gain over"
        shows = "shows a loss to" if gain.high < 0 else shows
        against = f", against {self.own.against}" if self.own.against else ""
        rival = f"the best single action, {self.single}{against}"
        return f"The log {shows} {rival}.\n{self.own.verdict}"


def print_log(log: Transitions) -> None:
    size = f"{len(log):,} steps"
    if log.terminated.all():
        size = f"{len(log):,} separate decisions"
    elif log.episodes is not None:
        size += f" in {len(log.by_episode):,} episode{'s' * (len(log.by_episode) > 1)}"
    print(f"Read {size}{'' if log.opponent_space is None else ' of a game'}.")
    if len(log.columns.names) > 1:
        kinds = [
            name if levels is None else f"{name} ({len(levels):,} categories)"
            for name, levels in zip(log.columns.names, log.columns.levels, strict=True)
        ]
        print(textwrap.fill(shown(f"Observed: {', '.join(kinds)}."), 100))


def print_policy(played: Played, rule: Rule | None, *, is_summary: bool) -> None:
    """Print the top of a policy's table or, given a rule, its shares of the actions and that."""
    if rule is None:
        preview(played)
        return
    learnt, logged = played.shares()
    listed = np.sort(np.argsort(-np.maximum(learnt, logged))[:PREVIEW])
    print()
    rows = [[shown(played.actions[at]), f"{learnt[at]:.0%}", f"{logged[at]:.0%}"] for at in listed]
    print_table(["share of rows", LEARNT, LOGGED], rows)
    title = (
        "A short rule in its place (--depth makes the policy one)" if is_summary else "The policy"
    )
    print(f"\n{title}:\n")
    lines = str(rule).splitlines()
    for line in lines if len(lines) > 1 else [f"everyone: {rule}"]:
        print(f"  {shown(line)}")


def print_departures(found: Departures) -> None:
    if not found.pairs:
        print("\nThe policy hardly departs from the logged behaviour.")
        return
    print("\nWhere the policy departs most from the log:\n")
    rows = [
        [
            each.observation if each is pair[0] else "",
            each.action,
            f"{each.logged:.0%}",
            f"{each.learnt:.0%}",
            f"{each.episodes:,}",
            _rounded(each.followed_by),
        ]
        for pair in found.pairs
        for each in pair
    ]
    counted = "steps" if found.measure == "reward" else "episodes"
    followed = f"{found.measure} that followed"
    print_table(["observation", "action", "logged", "learnt", counted, followed], rows)
    print("\nThese figures chose the policy, so they flatter it.")


def print_report(report: Report | str, folds: int, measure: str) -> None:
    """Print the scores, or the reason why there are none. measure: what a value measures."""
    if isinstance(report, str):
        print(f"\n{textwrap.fill(report, 100)}")
        return
    values = report.values
    meaning = f". A value is the {measure}" if values else ""
    print(f"\nCross-validated over {folds} folds, with {CONFIDENCE:.0%} intervals{meaning}:\n")
    rows = {"value": values} if values else {}
    rows |= {f"outcome {label}": chances for label, chances in report.chances.items()}
    for rival, gains in report.gains.items():
        gain = f"gain in {report.own.measure}" if rival == LOG else f"gain over {rival}"
        rows[f"net benefit over {rival}" if report.own.decided else gain] = gains
        if ratios := report.win_ratios.get(rival):
            rows[f"win ratio over {rival}"] = ratios
    sides = [side for side in (LEARNT, RULE, LOGGED) if any(side in x for x in rows.values())]
    print_table(["", *sides], [[x, *(_rounded(rows[x].get(side)) for side in sides)] for x in rows])
    if report.own.decided:
        _print_decided(report.own.decided)
    if report.single in values:
        print(f"\nThe value of {report.single} is {_rounded(values[report.single])}.", end="")
    print(
        f"\nThe log supports {report.own.support:.0%} of the policy's play, and is worth "
        f"{report.own.effective_episodes:,.0f} effective episodes.\n{report.verdict}"
    )


def _print_decided(decided: Mapping[Hashable, tuple[float, float]]) -> None:
    print("\nAll pairs of an episode under the learnt policy and a logged one:\n")
    rows = [
        [shown(name), *(f"{share:z.1%}" for share in (won + lost, won, lost))]
        for name, (won, lost) in decided.items()
    ]
    tied = 1 - sum(map(sum, decided.values()))
    print_table(
        ["decided by", "pairs", "won", "lost"], [*rows, ["nothing", f"{tied:z.1%}", "", ""]]
    )


def _rounded(estimate: Estimate | None) -> str:
    """Return an estimate to the digits that its interval can tell apart."""
    if estimate is None:
        return ""
    if np.isinf(estimate.high):  # A win ratio, where next to nothing was lost.
        return f"{estimate.mean:,.1f} [{estimate.low:,.1f}, inf]"
    if not (width := estimate.high - estimate.low) > 1e-9 * abs(estimate.mean):
        return f"{estimate.mean:z,.2f}" if abs(estimate.mean) >= 0.1 else f"{estimate.mean:z.2g}"
    places = max(1 - int(np.floor(np.log10(width))), 0)
    return "{} [{}, {}]".format(*(f"{each:z,.{places}f}" for each in astuple(estimate)))

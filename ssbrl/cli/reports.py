"""Setting policies side by side: exactly from a model, or by playing."""

from collections.abc import Mapping

from ssbrl.aliases import Env
from ssbrl.cli.text import print_table
from ssbrl.interaction.signature import signature_of
from ssbrl.metrics import exploitability, outcome_distribution, policy_error
from ssbrl.metrics.estimates import (
    Plays,
    comparison_of,
    evaluation_of,
    margins_of,
    played,
    seeds_for,
)
from ssbrl.metrics.references import mean_reward, richest_policy
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies import Policy
from ssbrl.rivals import margin_of, trained_rival

EPISODES, CONFIDENCE = 1_000, 0.95


def print_report(model: OutcomeMDP | MarkovGame, policies: Mapping[str, Policy | None]) -> None:
    """Print exact measures of some policies, by name, beside the baselines that suit the model."""
    if isinstance(model, MarkovGame):
        policies = {**policies, "uniform": None}
        rows: list[list[object]] = [
            [name, policy_error(model, p), exploitability(model, p)] for name, p in policies.items()
        ]
        print_table(["policy", "policy error", "exploitability"], rows)
        print("\nBoth are 0 for an optimal policy. Policy error is |Q* - Q| / |Q*|.")
        return
    has_rewards = bool(model.rewards.any())
    baseline = {"best expected reward": richest_policy(model)} if has_rewards else {}
    policies = {**policies, **(baseline or {"uniform": None})}
    chances = [outcome_distribution(model, policy).tolist() for policy in policies.values()]
    labelled = zip(model.preference.labels, *chances, strict=True)
    rows = [[str(label), *shares] for label, *shares in labelled if max(shares) >= 5e-5]
    rows.append([""] * (1 + len(policies)))
    if has_rewards:
        rows.append(["mean reward", *(f"{mean_reward(model, p):.2f}" for p in policies.values())])
    rows.append(["exploitability", *(exploitability(model, p) for p in policies.values())])
    print_table(["outcome", *policies], rows)
    print("\nExploitability is the margin by which the best rival beats a policy: 0 is unbeatable.")


def print_estimates(env: Env, policy: Policy, seed: int, rival_steps: int) -> float:
    """Print how a policy fares beside the uniform one and a rival. Return the uniform's return."""
    *seeds, start = seeds_for(env, seed)
    preference = signature_of(env).preference
    both = [
        played(env, each, None, 0, EPISODES, own, start)
        for each, own in zip((policy, None), seeds, strict=True)
    ]
    learnt, uniform = (evaluation_of(preference, each, CONFIDENCE) for each in both)
    rows = [[label, chance, uniform.chances[label]] for label, chance in learnt.chances.items()]
    rows.append(["mean return", learnt.reward, uniform.reward])
    print_table(["estimate [95% interval]", "learnt", "uniform"], rows)
    match = comparison_of(margins_of(preference, *both), CONFIDENCE)
    wins, losses = match.win.mean, match.loss.mean
    result = f"Against the uniform policy it wins {wins:.1%} and loses {losses:.1%}."
    if signature_of(env).opponent_space is not None:  # These would read as games won and lost.
        result = "Each plays the first seat, against a uniform opponent."
    print(f"\n{result}", flush=True)
    if rival_steps:
        print(_challenged(env, policy, both[0], rival_steps, seed))
    return uniform.reward.mean


def _challenged(env: Env, policy: Policy, own: Plays, steps: int, seed: int) -> str:
    try:
        rival = trained_rival(env, policy, steps, 0, seed)
        margin = margin_of(env, rival, policy, 0, EPISODES, CONFIDENCE, seed, own=own)
    except (ImportError, ValueError) as obstacle:  # The agent is trained and saved, so go on.
        return f"No rival challenged it. {obstacle}"
    signature = signature_of(env)
    if signature.opponent_space is not None:
        result = f"earns {margin} in the other seat"
    else:
        result = f"has a margin of {margin} over it" + (
            " in return" if signature.preference is None else ""
        )
    return (
        f"A rival trained against it for {steps:,} steps {result}.\n"
        "A stronger rival may gain more: --challenge sets its steps."
    )

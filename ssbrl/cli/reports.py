"""Setting policies side by side: exactly from a model, or by playing."""

from collections.abc import Mapping

from ssbrl.aliases import Env
from ssbrl.cli.text import print_table
from ssbrl.metrics import compare, evaluate, exploitability, outcome_distribution, policy_error
from ssbrl.models import MarkovGame, OutcomeMDP
from ssbrl.policies import Policy, strategies
from ssbrl.solvers import solve
from ssbrl.solvers.responses import ResponseOracle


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
    baseline = {"best expected reward": solve(model.as_mdp()).policy} if has_rewards else {}
    policies = {**policies, **(baseline or {"uniform": None})}
    chances = [outcome_distribution(model, policy).tolist() for policy in policies.values()]
    labelled = zip(model.preference.labels, *chances, strict=True)
    rows = [[str(label), *shares] for label, *shares in labelled if max(shares) >= 5e-5]
    rows.append([""] * (1 + len(policies)))
    if has_rewards:
        rows.append(["mean reward", *(f"{_mean_reward(model, p):.2f}" for p in policies.values())])
    rows.append(["exploitability", *(exploitability(model, p) for p in policies.values())])
    print_table(["outcome", *policies], rows)
    print("\nExploitability is the margin by which the best rival beats a policy: 0 is unbeatable.")


def print_estimates(env: Env, policy: Policy, seed: int) -> None:
    """Print what a policy and the uniform one do in 1,000 episodes each."""
    both = [evaluate(env, each, seed=seed) for each in (policy, None)]
    rows = [[label, *(each.chances[label] for each in both)] for label in both[0].chances]
    rows.append(["mean return", *(each.reward for each in both)])
    print_table(["estimate [95% interval]", "learnt", "uniform"], rows)
    match = compare(env, policy, None, seed=seed)
    wins, losses = match.win.mean, match.loss.mean
    print(f"\nAgainst the uniform policy it wins {wins:.1%} and loses {losses:.1%}.")


def _mean_reward(model: OutcomeMDP, policy: Policy | None) -> float:
    responder = ResponseOracle(model)
    return sum(
        weight
        * float(responder.flow(table)[: model.n_states] @ (table * model.rewards).sum(axis=1))
        for weight, table in strategies(model, policy, 0)
    )

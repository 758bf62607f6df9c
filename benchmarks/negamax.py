"""The rival on board games: a short negamax DQN that knows nothing of ssbrl.

Two layers of 128 give one output for each move, and both seats see the board as the mover. It plays
32 games at once with 30% random moves, and learns from a batch of 256 after every 32 steps.
"""

import copy

import numpy as np
import torch
from torch import nn

GAMES, RANDOM_MOVES, BATCH, UPDATES_PER_TARGET = 32, 0.3, 256, 100


def shown(env):
    observation = env.observe(env.agent_selection)
    return observation["observation"].ravel(), observation["action_mask"].astype(bool)


def negamax_dqn(make_env, steps, seed):
    """Learn in PettingZoo's envs, and return a function from boards and masks to moves."""
    rng, envs = np.random.default_rng(seed), [make_env() for _ in range(GAMES)]
    torch.manual_seed(seed)
    for number, env in enumerate(envs):
        env.reset(seed=seed + number)
    now = [shown(env) for env in envs]
    inputs, moves = map(len, now[0])
    layers = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    network = nn.Sequential(*layers, nn.Linear(128, moves))
    adam = torch.optim.Adam(network.parameters(), 1e-3, fused=True)

    @torch.no_grad()
    def values(network, boards, masks):
        return np.where(masks, network(torch.tensor(boards, dtype=torch.float32)), -np.inf)

    row = [("board", "i1", inputs), ("move", int), ("reward", "f4"), ("goes_on", bool)]
    memory = np.zeros(steps + GAMES, [*row, ("next", "i1", inputs), ("mask", bool, moves)])
    for update, done in enumerate(range(0, steps, GAMES)):
        boards, masks = map(np.array, zip(*now, strict=True))
        chosen = np.where(
            rng.random(GAMES) < RANDOM_MOVES,
            (rng.random(masks.shape) * masks).argmax(axis=1),
            values(network, boards, masks).argmax(axis=1),
        )
        for number, (env, move) in enumerate(zip(envs, chosen, strict=True)):
            mover = env.agent_selection
            env.step(move)
            reward, goes_on = env.rewards[mover], not env.terminations[mover]
            if not goes_on:
                env.reset()
            now[number] = shown(env)
            memory[done + number] = (boards[number], move, reward, goes_on, *now[number])

        if update % UPDATES_PER_TARGET == 0:
            target = copy.deepcopy(network)
        batch = memory[rng.integers(done + GAMES, size=BATCH)]
        replies = values(target, batch["next"].copy(), batch["mask"]).max(axis=1)
        targets = torch.tensor(batch["reward"] - batch["goes_on"] * replies, dtype=torch.float32)
        q = network(torch.tensor(batch["board"].copy(), dtype=torch.float32))
        adam.zero_grad()
        nn.functional.mse_loss(q[range(BATCH), batch["move"].copy()], targets).backward()
        adam.step()
    return lambda board, mask: values(network, board.ravel(), mask).argmax()

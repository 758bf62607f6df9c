"""Comparing every pair of outcomes on their endpoints in turn, compiled and in linear memory."""

from typing import NamedTuple

import numpy as np

from ssbrl.aliases import Floats, Ints
from ssbrl.compiled import in_threads, inline_kernel, kernel

_BLOCK, _PAIRS_PER_THREAD = 256, 5_000_000

# Unsigned indices spare numba's test for negative ones, which would prevent vectorising.
U = np.uint64


class Ranges(NamedTuple):
    """Each is [endpoints, outcomes]. On an endpoint, x beats y if least[x] > bar[y]."""

    least: Floats
    bar: Floats


class Blocks(NamedTuple):
    """Runs of outcomes of one group, which are compared together and stay in the cache."""

    edges: Ints  # [blocks + 1]
    starts: Ints  # [blocks], of the group
    ends: Ints
    lows: Ranges  # [endpoints, blocks], the lowest in each
    highs: Ranges


def decided(ranges: Ranges, weights: Floats, groups: Ints) -> Floats:
    """Return [2, endpoints, n]: the weight of the rivals that each outcome beats, and loses to.

    weights: [n], of the same outcomes as rivals.
    groups: [n], in order. An outcome meets only those of its own.
    """
    # In this order a block of neighbours is much alike, and often fares as one against a rival.
    keys = [key for pair in zip(ranges.bar, ranges.least, strict=True) for key in pair]
    order = np.lexsort([*keys[::-1], groups])
    ranges, weights = Ranges(*(each.take(order, axis=1) for each in ranges)), weights[order]
    starts, ends = (np.searchsorted(groups, groups, side) for side in ("left", "right"))
    edges = np.append(np.flatnonzero((np.arange(len(order)) - starts) % _BLOCK == 0), len(order))
    lows, highs = (
        Ranges(*(np.ascontiguousarray(end.reduceat(each, edges[:-1], axis=1)) for each in ranges))
        for end in (np.minimum, np.maximum)
    )
    blocks = Blocks(edges, starts[edges[:-1]], ends[edges[:-1]], lows, highs)
    totals, shared = np.zeros((2, *ranges.least.shape)), np.zeros((2, *lows.least.shape))
    # Blocks differ in their cost, so each thread takes some from all over.
    turns = np.random.default_rng(0).permutation(len(blocks.starts))

    def work(part: slice) -> None:
        _compare_all(ranges, weights, blocks, turns[part], np.empty(_BLOCK), totals, shared)

    pairs = max(int((ends - starts).sum()), 1)
    in_threads(work, len(turns), least=_PAIRS_PER_THREAD * len(turns) // pairs)
    return (totals + shared.repeat(np.diff(edges), axis=2))[..., np.argsort(order)]


@kernel
def _compare_all(
    ranges: Ranges,
    weights: Floats,
    blocks: Blocks,
    chosen: Ints,
    undecided: Floats,
    totals: Floats,
    shared: Floats,
) -> None:
    """Add to the totals of each outcome of some blocks, or to what a whole block has `shared`."""
    lows, highs = blocks.lows, blocks.highs
    for block in chosen:
        first, size = blocks.edges[block], blocks.edges[block + 1] - blocks.edges[block]
        for rival in range(blocks.starts[block], blocks.ends[block]):
            weight, is_split = weights[rival], False
            for endpoint in range(len(ranges.least) if weight else 0):
                least, bar = ranges.least[endpoint, rival], ranges.bar[endpoint, rival]
                if highs.least[endpoint, block] <= bar and least <= lows.bar[endpoint, block]:
                    continue
                if not is_split:
                    all_win = lows.least[endpoint, block] > bar
                    if all_win or least > highs.bar[endpoint, block]:
                        shared[0 if all_win else 1, endpoint, block] += weight
                        break
                    undecided[:size] = weight
                    is_split = True
                _decide(ranges, endpoint, first, size, least, bar, undecided, totals)


@inline_kernel
def _decide(
    ranges: Ranges,
    endpoint: int,
    first: int,
    size: int,
    rival_least: float,
    rival_bar: float,
    undecided: Floats,
    totals: Floats,
) -> None:
    """Move a rival's undecided weight to the totals of the outcomes that one endpoint decides."""
    least, bar = ranges.least[endpoint], ranges.bar[endpoint]
    wins, losses = totals[0, endpoint], totals[1, endpoint]
    for place in range(size):
        at, weight = U(first + place), undecided[U(place)]
        won = weight if least[at] > rival_bar else 0.0
        lost = weight if rival_least > bar[at] else 0.0
        wins[at] += won
        losses[at] += lost
        undecided[U(place)] = weight - won - lost

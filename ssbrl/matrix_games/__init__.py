"""Zero-sum matrix games, which both halves of the package come down to."""

from ssbrl.matrix_games.batch import (
    HIGHS_OPTIONS,
    equilibria,
    solve_matrix_games,
    without_forbidden,
)

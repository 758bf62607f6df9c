"""Estimates of a policy from a log that another policy wrote.

There is one estimator, `doubly_robust`: a model of the policy's values, corrected by weights from a
model of the logger. `evidence` chooses the two models.

- Where states repeat, both are `counted`, with any logged probabilities as weights, and long
  episodes cost little. If the time or the reward so far predicts what follows a state, `markov`
  adds it to the state.
- For a table, or states that are still not Markov, both are `fitted` by regression. The weights of
  such `trajectories` thin out with each step, so long episodes support only policies near the
  logger's.

At a discount of 1, cuts that gather at the longest length mark a time limit, and returns stop
there. Any other episode that was cut off is taken to go on like those with the same observation.

`margins` extends the estimator to preferences, `singles` finds the best action to give everyone,
and `intervals` gives the error. `measures`, `cross_validation` and `challenges` answer the user.
"""

from ssbrl.estimation.measures import compare, evaluate

"""The parts of FittedQ.

regressions: one fit of some targets.
advantages: the Q-function that a fit gives.
targets, convergence: the backups over several steps, and when they stop.
double_oracle: the unbeatable policy under a preference.
distillation, rule: the decision tree that `depth` asks for.
"""

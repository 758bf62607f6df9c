"""How ModelBasedSSB explores an env, and the model that it counts there."""

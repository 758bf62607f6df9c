"""Meeting an env: its spaces, seats and masks, the one stream of steps, and its compiled twin."""

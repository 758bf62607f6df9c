"""What the learners that keep a table of an env's observations share."""

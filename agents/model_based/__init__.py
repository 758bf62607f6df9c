"""What the learners that estimate a model share."""

"""ScoreAndLearn: a live model for each key."""

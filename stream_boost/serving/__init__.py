"""Labels that come late: one bounded join, and the score-then-learn step over it."""

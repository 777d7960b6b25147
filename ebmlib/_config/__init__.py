"""From the names and values that a user gives to a learner, for runs and the estimator alike."""

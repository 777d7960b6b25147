"""A user's files and arrays, and the estimator."""

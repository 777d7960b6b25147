"""Streaming linear discriminant analysis, the learner of the method `gaussian`."""

"""The one training step with its parts, and the learner that only sums."""

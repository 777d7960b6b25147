"""The scikit-learn estimator. Start at `classifier.ContinualClassifier`."""

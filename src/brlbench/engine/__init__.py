"""The episode loop, the offline search and the estimator."""

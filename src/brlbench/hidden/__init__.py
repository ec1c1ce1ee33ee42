"""The Bayes-optimal score of a mixture: exact where its beliefs fit, else bracketed. See docs/optimum.md."""

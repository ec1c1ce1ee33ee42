"""The Bayes-optimal values of a prior whose beliefs are counts."""

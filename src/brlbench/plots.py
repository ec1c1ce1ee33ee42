"""The report's plots, on your own Matplotlib axes."""

from brlbench.analysis.plots import budget_map, curves, pareto, prior_cost, scores

__all__ = ["budget_map", "curves", "pareto", "prior_cost", "scores"]

"""Summaries, comparisons, tables, figures and the report."""

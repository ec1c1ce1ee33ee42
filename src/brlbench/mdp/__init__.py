"""Distributions over MDPs, built-in domains, solvers and random streams."""

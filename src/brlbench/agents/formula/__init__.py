"""Index formulas over three Q-functions, and OPPS, which searches among them."""

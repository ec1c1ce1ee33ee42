"""Histories that leave brlbench, and logs that come from elsewhere."""

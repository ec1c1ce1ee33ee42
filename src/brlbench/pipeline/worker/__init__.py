"""What runs in a job: its ranks, and a watchdog beside each."""

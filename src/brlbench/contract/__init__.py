"""What an agent is, ours or a user's, and what the engine may ask of one."""

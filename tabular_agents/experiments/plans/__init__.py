"""What to run: environments, agents, seeds and settings, checked before anything starts."""

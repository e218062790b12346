"""What surrounds the agent and the check: the set-up with its cache and its exports, and the services."""

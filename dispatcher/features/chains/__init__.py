"""Chains: jobs that each come after the one before, written down in `agent-chain.yaml`."""

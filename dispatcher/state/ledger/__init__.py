"""The ledger: a projection of the branches, as JSON lines."""

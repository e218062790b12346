"""Keeping jobs that have not started away from an account that is at its provider's usage limit."""

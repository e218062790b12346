"""Proving a patch: the runs of a job's check, and the verdict that follows from them."""

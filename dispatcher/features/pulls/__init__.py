"""Keeping a thread's pull request in step with its jobs, and its jobs with the pull request."""

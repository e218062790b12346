"""Taking a job's changes: into a checkout, or as a pull request."""

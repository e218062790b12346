"""Reading code: the user's clone, a repo on GitHub, and a job's patches."""

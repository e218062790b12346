"""Finding, following and steering the jobs that exist."""

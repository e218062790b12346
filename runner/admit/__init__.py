"""What lets a job in: its first commit, the earlier work that it gets, and its claim."""

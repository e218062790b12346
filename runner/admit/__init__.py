"""What lets a job in: its first commit, the earlier work that it gets, and its claim.

A rule reads a job's typed fields, never its name or a sentence of ours, so it holds whichever command starts the job.
"""

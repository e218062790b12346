"""The work queue: held jobs of one group, which start unattended if the door's rules allow, and heartbeats."""

"""The work queue: held jobs of one group, a gate that says which may run by themselves, and heartbeats."""

"""The runner's main loop: read the branches, decide, and push once."""

"""Keeping jobs within the machine's disk, memory and processes, so that none costs the others their work."""

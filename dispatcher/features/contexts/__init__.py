"""Threads that are kept as Markdown files."""

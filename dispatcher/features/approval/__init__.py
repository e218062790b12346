"""Telling people of held and failed jobs, and letting them decide from an issue."""

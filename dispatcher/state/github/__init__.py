"""Talking to GitHub: who we are, workflow runs, and setting things up."""

API_VERSION = "2022-11-28"

"""Missions: a group of children under hard limits, and the decisions about them."""

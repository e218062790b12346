"""Finding kinds, and choosing one for a task."""

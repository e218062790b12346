"""What the user has set up: settings, trust, the home and kinds."""

"""Looking after a home and its state repo: set-up, checks, removal and backups."""

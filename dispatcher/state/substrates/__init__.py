"""Where runners run. A substrate starts, observes and stops them, and never writes the ledger."""

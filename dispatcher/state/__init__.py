"""Where jobs are kept and run: the ledger, the substrates and GitHub."""

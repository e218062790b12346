"""The user's package mirrors and certificate authorities, written anew for a box without any credential."""

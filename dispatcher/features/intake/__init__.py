"""Taking in work from a chat, an issue or an email."""

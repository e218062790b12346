"""The daily budget: reserved before a job starts, and settled to what it used."""

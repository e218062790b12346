"""Reading a thread's pull request: where it is, and what people and checks have said there."""

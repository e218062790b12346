"""What is built on plain jobs. No feature imports another."""

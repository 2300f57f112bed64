"""What to ask next, and whom."""

"""What people said: votes, labels, rulings, decisions and tags."""

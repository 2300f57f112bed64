"""Reading: filters, whole cases, counts, and columns as arrays."""

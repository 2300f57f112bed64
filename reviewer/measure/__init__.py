"""Statistics: labels and grades in, figures out. Nothing is imported here, so that NumPy loads only when needed."""

"""Statistics: arrays in, estimates out. Nothing is imported here, so that NumPy loads only when needed."""

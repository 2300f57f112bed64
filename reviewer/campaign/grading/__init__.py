"""A target as the grader of one criterion."""

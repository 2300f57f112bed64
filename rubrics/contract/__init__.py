"""The rubric file: reading it, its criteria and its policy."""

"""Model graders: loading one, calling it on a run, and improving its prompt."""

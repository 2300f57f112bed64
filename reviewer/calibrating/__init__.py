"""How far a grader agrees with people, and whether it can be trusted."""

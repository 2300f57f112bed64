"""Work that calls a model: runs, generation, replay, shrinking and grading."""

"""From a run to a score, a comparison and a decision."""

"""What outputs are grouped by: runs, families, splits, slices, strata and graders."""

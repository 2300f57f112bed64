"""Figures on stored outputs: agreement, calibration, scorecards, comparisons and the release gate."""

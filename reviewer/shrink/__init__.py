"""From a failure to the smallest input that still shows it, and from there to a regression."""

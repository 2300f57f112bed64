"""From a failure to the smallest input that still shows it."""

"""A rule that bins new events, and the files that hold it."""

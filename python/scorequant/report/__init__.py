"""What bins are worth, and how that prints."""

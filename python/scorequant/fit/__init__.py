"""Rules that keep their information on new events."""

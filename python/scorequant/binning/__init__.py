"""The calls that choose bins."""

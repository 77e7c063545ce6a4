"""Size limits. Past one, a call refuses at once."""

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 1024
MAX_BINS = 4096
MAX_THREADS = 1024
MAX_RESTARTS = 100_000
MAX_RULE_BYTES = 2**28

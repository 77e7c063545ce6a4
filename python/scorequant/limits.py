"""Size limits. Past one, a call refuses at once."""

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 1024
MAX_BINS = 4096
MAX_THREADS = 1024
MAX_RESTARTS = 100_000
MAX_PARAMETERS = 1024
MAX_GRID_POINTS = 100_000
MAX_RULE_BYTES = 2**28
MAX_FORMULA_TERMS = 200_000
MAX_FORMULA_CELLS = 64
MAX_QUADRATURE_POINTS = 10**8
MAX_TEMPLATE_ENTRIES = 10**8
MAX_FEATURES = 64
MAX_CATEGORIES = 32

# Workspaces. A fit holds a few square matrices of the shared parameters.
MAX_WORKSPACE_BINS = 1_000_000
MAX_SHARED_PARAMETERS = 10_000
# Rebinning weighs every run of neighbouring bins. One channel of 10,000 bins has this many.
MAX_REBIN_RUNS = 50_005_000

# The exact mode. The bits are those of a column's integers, once its denominators are cleared.
MAX_EXACT_COLUMNS = 64
MAX_EXACT_BITS_PER_ENTRY = 2**16
MAX_EXACT_BITS_PER_COLUMN = 2**32
MAX_SEARCH_DISTINCT_ROWS = 100_000
MAX_SEARCH_BINS = 256
MAX_RUNNERS_UP = 100_000
MAX_RUNNER_UP_LABELS = 10**8

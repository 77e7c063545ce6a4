"""One local maximisation, with its derivatives and scales."""

"""The errors that scorequant raises."""


class ScoreQuantError(ValueError):
    """A refusal. The message names the cause and the remedy."""


class UnsupportedError(ScoreQuantError, NotImplementedError):
    """A request that no method here can answer."""

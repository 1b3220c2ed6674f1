"""What a fitted model shows of itself in a notebook."""


class ShowsTree:
    """Makes a fitted estimator that has `_describe` show its tree in a notebook."""

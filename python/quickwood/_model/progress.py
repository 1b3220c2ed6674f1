"""The progress bar that `verbose` asks for."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(verbose: int, total: int | None, unit: str = "tree") -> Iterator[Callable[..., Any]]:
    """Yields a function to call with the number of units done so far, and any figures to show by name."""
    if not verbose:
        yield lambda n_done, **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as bar:

        def report(n_done: int, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(n_done - bar.n)

        yield report

"""Writes a model file all or nothing, and reads one."""

import contextlib
import errno
import io
import os
import pickle
import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from .._core import write_file
from .._model.estimator import Estimator
from .description import from_bytes, to_sections
from .values import Section

Place = str | os.PathLike[str] | IO[bytes]


def save(model: Estimator, path: Place, *, training_data: bool) -> None:
    """Write a fitted estimator to a path or an open binary file."""
    sections = to_sections(model, training_data=training_data)
    votes_hard = getattr(model, "voting", None) == "hard"
    write = partial(_write, sections=sections, votes_hard=votes_hard)
    if isinstance(path, str | os.PathLike):
        _replace(Path(path).expanduser(), write)
    else:
        write(_open_file(path, "write"))


def _write(file: IO[bytes], sections: list[Section], votes_hard: bool) -> None:
    """Write the whole model, a chunk at a time, or raise."""

    def write_chunk(chunk: bytes) -> None:
        # An unbuffered file may take only part, as when the disk fills. The next call then raises the cause.
        while chunk:
            written = file.write(chunk)
            if written is None and not isinstance(file, io.RawIOBase):
                return  # a writer that keeps no count
            if not written:
                raise BlockingIOError(errno.EAGAIN, "the file took only part of the model")
            chunk = chunk[written:]

    write_file(sections, write_chunk, votes_hard=votes_hard)
    if hasattr(file, "flush"):
        file.flush()


def load(path: Place) -> Any:
    """Read a model file, which an estimator's `save` or the Rust crate wrote.

    Unlike unpickling, loading runs no code from the file.

    Parameters
    ----------
    path : str, path or file
        Where to read. A file must be open in binary mode.

    Returns
    -------
    estimator
        The fitted estimator, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or is in a newer format.
    """
    if isinstance(path, str | os.PathLike):
        name = repr(os.fspath(path))
        data = Path(path).expanduser().read_bytes()
    else:
        name = "the file"
        data = _open_file(path, "read").read()
    try:
        return from_bytes(data)
    except ValueError as error:
        is_pickle = data.startswith(pickle.PROTO)
        hint = " It looks like a pickle: if you trust it, use pickle or joblib." if is_pickle else ""
        raise ValueError(f"Cannot load {name}: {str(error).removesuffix('.')}.{hint}") from error


def _open_file(file: Any, method: str) -> IO[bytes]:
    if not hasattr(file, method) or hasattr(file, "encoding"):
        raise TypeError(f"path must be a path, or a file opened in binary mode. Got a {type(file).__name__}.")
    checked: IO[bytes] = file
    return checked


def _replace(path: Path, write: Callable[[IO[bytes]], None]) -> None:
    """Fill a new file with `write`, and then rename it to `path`.

    So whatever fails, and whenever, the path holds either what it held before or the whole new file.
    """
    target = path.resolve()  # so that a link goes on pointing at the model
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a file, but {str(path)!r} is a folder or a device.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{str(path)!r} is read-only.")
    draft = target.with_name(f".quickwood-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_access(target, draft)
            write(file)
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def _copy_access(target: Path, draft: Path) -> None:
    """Let whoever could read the old file read the new one."""
    old = target.stat()
    if hasattr(os, "chown"):
        # Only root may give a file away, but any user may pass it to one of their own groups.
        with contextlib.suppress(OSError):
            os.chown(draft, uid=-1, gid=old.st_gid)
        with contextlib.suppress(OSError):
            os.chown(draft, uid=old.st_uid, gid=-1)
    shutil.copystat(target, draft)  # the mode, and on Linux any access control list

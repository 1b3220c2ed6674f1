"""Writes a model file all or nothing, and reads one."""

import contextlib
import errno
import io
import os
import shutil
import uuid
from pathlib import Path
from typing import IO, Any

from .._core import write_file
from .._model.estimator import Estimator
from .estimators import from_bytes, to_sections
from .values import Section

Place = str | os.PathLike[str] | IO[bytes]


def save(model: Estimator, path: Place, *, training_data: bool) -> None:
    """Write a fitted estimator to a path or an open binary file."""
    if isinstance(path, str | os.PathLike):
        _replace(Path(path).expanduser(), to_sections(model, training_data=training_data))
    else:
        _write(_open_file(path, "write"), to_sections(model, training_data=training_data))


def _write(file: IO[bytes], sections: list[Section]) -> None:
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

    write_file(sections, write_chunk)
    if hasattr(file, "flush"):
        file.flush()


def load(path: Place) -> Any:
    """The estimator that `save` wrote to a path, or to a file that is now open in binary mode.

    Loading runs no code from the file. A file that is damaged, or from a newer format, raises ValueError.
    """
    if isinstance(path, str | os.PathLike):
        name, data = repr(os.fspath(path)), Path(path).expanduser().read_bytes()
    else:
        name, data = "the file", _open_file(path, "read").read()
    try:
        return from_bytes(data)
    except ValueError as error:
        hint = (
            " It looks like a pickle: if you trust it, use pickle or joblib." if data[:1] == b"\x80" else ""
        )
        raise ValueError(f"Cannot load {name}: {str(error).removesuffix('.')}.{hint}") from error


def _open_file(file: Any, method: str) -> IO[bytes]:
    if not hasattr(file, method) or hasattr(file, "encoding"):
        raise TypeError(f"path must be a path, or a file opened in binary mode. Got a {type(file).__name__}.")
    checked: IO[bytes] = file
    return checked


def _replace(path: Path, sections: list[Section]) -> None:
    """Whatever fails, and whenever, the path holds either what it held before or the whole new file."""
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
            _write(file, sections)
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
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    shutil.copystat(target, draft)  # the mode, and on Linux any access control list

"""Writing files."""

import os
import shutil
import uuid
from pathlib import Path
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def write_atomically(path: FilePath, content: str | bytes) -> None:
    """Replace a file in one step, so that a crash leaves the old one whole. It keeps its mode."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename is None:
            raise
        # The draft's name means nothing to the caller.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()

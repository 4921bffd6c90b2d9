"""Writing a file, all or nothing."""

import errno
import os
import shutil
import uuid
from pathlib import Path


def replace(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file. An older one keeps its mode, and stays whole if writing fails."""
    target = Path(path).resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("xb") as file:
            if target.exists():
                # A rename would not ask. By `access` alone, root may write to any file.
                if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES))
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)

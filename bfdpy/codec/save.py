"""Atomic saving: the path holds either the old file or the whole new one."""

import contextlib
import os
import stat
from collections.abc import Iterable

from bfdpy.codec.file import LargeFile
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.source import Source


def save(path: str, content: Patchwork, mode: int, readers: Iterable[Source] = ()) -> None:
    """Write through symbolic links, never through hard links.

    An existing file keeps its mode, owner and extended attributes; a new one gets `mode`, less
    the umask. `readers` stay usable if theirs is the file that is replaced.
    """
    old = os.stat(path) if os.path.exists(path) else None
    if old and not stat.S_ISREG(old.st_mode):  # A pipe or device must stay what it is.
        with open(path, "wb") as stream:
            stream.writelines(content.chunks())
        return
    target = os.path.realpath(path)
    scratch = os.path.join(os.path.dirname(target), f".bfdpy-{os.urandom(8).hex()}")
    created = 0o600 if old else mode & 0o777
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, created)) as out:
            out.writelines(content.chunks())
        if old:
            _inherit(target, old, scratch)
            for source in {*content.sources(), *readers}:
                if isinstance(source.backing, LargeFile):
                    source.backing.outlive(old)
        os.replace(scratch, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
        if isinstance(error, OSError) and error.filename in (scratch, None):
            error.filename = path
        raise


def _inherit(target: str, old: os.stat_result, scratch: str) -> None:
    import shutil

    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):  # Only a privileged user can give a file away.
            os.chown(scratch, old.st_uid, old.st_gid)
    shutil.copystat(target, scratch)
    os.utime(scratch)
    new = os.stat(scratch)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.chmod(scratch, new.st_mode & 0o777)  # Set-id bits must not pass to another owner.

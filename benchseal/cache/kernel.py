"""The Linux calls that count, drop and load a file's cached pages."""

import ctypes
import errno
import functools
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchseal.errors import OperationError

PAGE_BYTES = mmap.PAGESIZE

_CACHESTAT = 451  # on every architecture but Alpha and MIPS, where it fails and mincore takes over
_WINDOW_BYTES = 1 << 30  # mapped at a time, so that memory does not grow with the file
_LOW_BIT = bytes(value & 1 for value in range(256))  # mincore leaves the other bits undefined

# statfs(2) magic numbers.
_FILESYSTEMS = {
    0xEF53: "ext4",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0xF2F52010: "f2fs",
    0x01021994: "tmpfs",
    0x858458F6: "ramfs",
    0x794C7630: "overlayfs",
    0x2FC12FC1: "zfs",
    0x6969: "nfs",
    0x65735546: "fuse",
    0x01021997: "9p",
    0xFF534D42: "smb",
    0xFE534D42: "smb",
    0x00C36400: "ceph",
    0x0BD00BD0: "lustre",
}
IN_MEMORY = frozenset({"tmpfs", "ramfs"})
REMOTE = frozenset({"nfs", "fuse", "9p", "smb", "ceph", "lustre"})
OWN_CACHE = frozenset({"zfs"})
# On a stacked filesystem, such as a container's overlayfs, the pages belong to the file underneath and
# cachestat answers 0 for a file that is fully cached. So it is trusted only where it is known to be right.
_COUNTED_BY_CACHESTAT = frozenset({"ext4", "xfs", "btrfs", "f2fs", "tmpfs"})


def require_linux() -> None:
    if sys.platform != "linux":
        raise _unsupported()


def _unsupported() -> OperationError:
    return OperationError(f"Page cache control needs Linux, and this system is {sys.platform}.")


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    pointer, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.restype = pointer
    libc.mmap.argtypes = [pointer, size, integer, integer, integer, ctypes.c_long]
    libc.munmap.argtypes = [pointer, size]
    libc.mincore.argtypes = [pointer, size, pointer]
    return libc


@contextmanager
def open_descriptor(path: Path) -> Iterator[int]:
    """Yield a read-only descriptor. A lack of permission becomes an OperationError."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:
        raise OperationError(f"There is no permission to read {path}. Run as its owner.") from None
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def filesystem(descriptor: int) -> str:
    """Return the kind of filesystem that holds a file, such as "ext4", or "unknown"."""
    answer = (ctypes.c_ulong * 32)()  # larger than any struct statfs, which starts with the type
    if _libc().fstatfs(descriptor, answer):
        return "unknown"
    return _FILESYSTEMS.get(answer[0] & 0xFFFFFFFF, "unknown")


def resident_pages(descriptor: int, size: int, kind: str) -> int | None:
    """Count a file's cached pages without loading any. Return None when the kernel will not say."""
    if size == 0:
        return 0
    if kind in OWN_CACHE:
        return None
    count = count_with_cachestat(descriptor, size) if kind in _COUNTED_BY_CACHESTAT else None
    return count_with_mincore(descriptor, size) if count is None else count


def count_with_cachestat(descriptor: int, size: int) -> int | None:
    """Count cached pages with cachestat(2), or return None if the call fails."""
    span, answer = (ctypes.c_uint64 * 2)(0, size), (ctypes.c_uint64 * 5)()
    number, file, flags = map(ctypes.c_long, (_CACHESTAT, descriptor, 0))
    return None if _libc().syscall(number, file, span, answer, flags) else int(answer[0])


def count_with_mincore(descriptor: int, size: int) -> int | None:
    """Count cached pages with mincore(2), or return None if its answer cannot be trusted."""
    # To a caller who neither owns nor may write the file, mincore calls every page resident. Asking about
    # a page far past the end, which cannot be, shows that without second-guessing ACLs and namespaces.
    past_end = (size // _WINDOW_BYTES + 2) * _WINDOW_BYTES
    if _mincore(descriptor, past_end, PAGE_BYTES) != 0:
        return None
    total = 0
    for offset in range(0, size, _WINDOW_BYTES):
        count = _mincore(descriptor, offset, min(_WINDOW_BYTES, size - offset))
        if count is None:
            return None
        total += count
    return total


def _mincore(descriptor: int, offset: int, length: int) -> int | None:
    if sys.platform != "linux":
        raise _unsupported()
    libc = _libc()
    address = libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, offset)
    if address == ctypes.c_void_p(-1).value:
        return None
    try:
        flags = ctypes.create_string_buffer(-(-length // PAGE_BYTES))
        return None if libc.mincore(address, length, flags) else flags.raw.translate(_LOW_BIT).count(1)
    finally:
        libc.munmap(address, length)


def evict(descriptor: int) -> None:
    """Ask the kernel to drop a file's pages. Dirty ones would stay, so they are written first."""
    if sys.platform != "linux":
        raise _unsupported()
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EROFS):  # a read-only filesystem has nothing to write
            raise
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def load(path: Path, offset: int, length: int) -> None:
    """Read part of a file into the page cache. Each call opens it anew, to get its own read-ahead."""
    if sys.platform != "linux":
        raise _unsupported()
    end = offset + length
    with open_descriptor(path) as source, open(os.devnull, "wb", buffering=0) as sink:
        os.posix_fadvise(source, offset, length, os.POSIX_FADV_SEQUENTIAL)
        while offset < end:
            try:
                done = os.sendfile(sink.fileno(), source, offset, end - offset)  # copies nothing
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOSYS):
                    raise
                done = len(os.pread(source, min(1 << 20, end - offset), offset))
            if not done:
                return
            offset += done

"""A copy-on-write view of the file system.

A write goes to a mirror of the absolute path in the scratch directory, and a read uses the
mirror if one exists. All state is on disk, and so is shared with the script's workers.

This module is loaded with `file_hooks`, and has the same import restrictions.
"""

import _io
import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

IS_WINDOWS = os.name == "nt"
native: Any = sys.modules[os.name]
"""The `posix` or `nt` module, which holds the unpatched `os` functions."""

FILES_DIRECTORY, ORIGINS_DIRECTORY = "files", "origins"
ORIGIN_FILE = ".pgviz-origin"
"""The name of a marker file: the real path of a renamed subtree, or empty for a deleted subtree."""
LONG_PATH_PREFIX, MAX_SHORT_PATH = "\\\\?\\", 240
MAX_LINK_DEPTH = 40
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
LIBRARY_TEMP_NAME = re.compile(r"(tmp|pymp-)\w{8}|torch(inductor)?_")


def split_path(path: str) -> list[str]:
    """Split an absolute `path` into components. A Windows drive becomes the first component."""
    drive, _, tail = os.path.splitroot(path)
    return [name for name in (drive.rstrip(":").replace(os.sep, "%"), *tail.split(os.sep)) if name]


def join_path(names: Sequence[str]) -> str:
    """Join `names` from `split_path` into an absolute path."""
    if IS_WINDOWS and names:
        drive = names[0].replace("%", os.sep) if "%" in names[0] else f"{names[0]}:"
        return os.path.join(drive + os.sep, *names[1:])
    return os.path.join(os.sep, *names)


def _get_prefix(directory: str) -> str:
    """Return the case-normalized prefix of every path inside `directory`."""
    return os.path.normcase(directory).rstrip(os.sep) + os.sep


def _is_within(path: str, directory: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(_get_prefix(directory))


def _get_file_type(path: str) -> int:
    """Return the `stat.S_IF*` type of `path` on disk, or 0 if `path` does not exist."""
    try:
        return stat.S_IFMT(native.lstat(path).st_mode)
    except OSError:
        return 0


def _list_names(directory: str) -> list[str]:
    return native.listdir(directory) if _get_file_type(directory) == stat.S_IFDIR else []


def _strip_long_path_prefix(path: str) -> str:
    return path.replace(LONG_PATH_PREFIX + "UNC\\", "\\\\").removeprefix(LONG_PATH_PREFIX)


def _make_error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class Overlay:
    """A mapping from the script's paths to paths on disk. Methods take results of `resolve_path`.

    The longest match in `is_protected_by_directory` applies, and an unlisted path is protected.
    `temp_entries` lists the existing names in each temp directory. New names are not protected.
    """

    def __init__(
        self,
        scratch_directory: str,
        is_protected_by_directory: dict[str, bool],
        temp_entries: dict[str, list[str]],
    ) -> None:
        self._scratch_directory = self._layer_directory = scratch_directory
        self._rules = sorted(
            (
                (_get_prefix(directory), is_protected)
                for directory, is_protected in is_protected_by_directory.items()
            ),
            reverse=True,
        )
        self._temp_entries = {
            _get_prefix(directory): set(map(str.lower, names))
            for directory, names in temp_entries.items()
        }
        self._path_by_descriptor: dict[int, str] = {}
        self._package_directories: dict[str, str] = {}
        """A cache of resolved `site-packages` directories. Imports make thousands of lookups."""

    def reset_view(self) -> None:
        """Show this process the original files again. Earlier writes stay in the scratch directory."""
        native.mkdir(directory := self._make_temporary_name())
        for name in (FILES_DIRECTORY, ORIGINS_DIRECTORY):
            native.mkdir(os.path.join(directory, name))
        self._layer_directory = directory

    # Path lookup.

    def resolve_path(
        self, path: Any, follow_symlinks: bool = True, dir_fd: int | None = None
    ) -> str:
        """Return the canonical form of `path`, following both real and mirrored symlinks."""
        path = os.fsdecode(path)
        if not path:
            raise _make_error(errno.ENOENT, path)
        if not os.path.isabs(path):
            base = os.getcwd() if dir_fd is None else self._get_descriptor_path(dir_fd)
            path = os.path.join(base, path)
        if IS_WINDOWS:  # expand 8.3 short names and mapped drives
            directory, name = os.path.split(path := os.path.abspath(_strip_long_path_prefix(path)))
            if path.startswith("\\\\.\\"):
                return path
            path = os.path.join(os.path.realpath(directory), name)
        return self._follow_links(self.to_script_path(path), follow_symlinks, 0)

    def to_script_path(self, path: str) -> str:
        """Map `path` from the mirror back to the script's path."""
        files_directory = os.path.join(self._layer_directory, FILES_DIRECTORY)
        if not _is_within(path, files_directory):
            return path
        return join_path(path[len(files_directory) + 1 :].split(os.sep))

    def is_protected(self, path: str) -> bool:
        key = os.path.normcase(path) + os.sep
        if key.startswith("\\\\.\\"):
            return False
        rule, is_protected = next((r for r in self._rules if key.startswith(r[0])), ("", True))
        for directory, existing_names in self._temp_entries.items():
            if key.startswith(directory) and len(rule) <= len(directory):
                name = key[len(directory) :].partition(os.sep)[0]
                if name.startswith("torchinductor_"):
                    return False
                if name and name.lower() not in existing_names:
                    # If the temp directory is the working directory, protect non-library files.
                    return rule == directory and not LIBRARY_TEMP_NAME.match(name)
        return is_protected

    def get_read_path(self, path: str) -> str:
        """Return the path on disk to read `path` from."""
        if not self.is_protected(path):
            return path
        copy, origin = self._get_mirror(path), self._get_origin(path)
        copy_type = _get_file_type(copy)
        if not copy_type or copy_type == stat.S_IFDIR == _get_file_type(origin):
            return origin or copy
        return copy

    def _follow_links(self, path: str, follow_last: bool, depth: int) -> str:
        parent, name = os.path.split(path)
        if parent == path:
            return path
        directory = parent
        parent = self._package_directories.get(parent) or self._follow_links(parent, True, depth)
        if "site-packages" in parent:
            self._package_directories[directory] = parent
        path = os.path.normpath(os.path.join(parent, name))
        if not follow_last or path.startswith("/proc/") or parent in ("/dev", "/dev/fd"):
            return path  # /dev/stdout links to whichever file the shell opened
        try:
            target = _strip_long_path_prefix(native.readlink(self.get_read_path(path)))
        except OSError, ValueError:
            return path
        if depth == MAX_LINK_DEPTH:
            raise _make_error(errno.ELOOP, path)
        return self._follow_links(os.path.join(parent, target), True, depth + 1)

    def _get_descriptor_path(self, descriptor: int) -> str:
        """Return the script's path for `descriptor`, matching by inode to support duplicates."""
        status = native.fstat(descriptor)
        recorded = self._path_by_descriptor
        for path in (recorded.get(descriptor, ""), *recorded.values()):
            with suppress(OSError):
                if path and os.path.samestat(status, native.stat(self.get_read_path(path))):
                    return path
        raise _make_error(errno.EBADF, f"dir_fd={descriptor}")

    def _get_mirror(self, path: str, tree: str = FILES_DIRECTORY) -> str:
        mirror = os.sep.join((self._layer_directory, tree, *split_path(path)))
        return LONG_PATH_PREFIX + mirror if IS_WINDOWS and len(mirror) > MAX_SHORT_PATH else mirror

    def _get_origin(self, path: str) -> str:
        """Return the original on-disk path of `path`, or "" if the script has deleted `path`."""
        origin, names = path, split_path(path)
        directory = os.sep.join((self._layer_directory, ORIGINS_DIRECTORY))
        if IS_WINDOWS:
            directory = LONG_PATH_PREFIX + directory
        for index, name in enumerate(names, 1):
            if not native.access(directory := directory + os.sep + name, os.F_OK):
                break
            if native.access(marker := directory + os.sep + ORIGIN_FILE, os.F_OK):
                with _io.FileIO(marker) as file:
                    origin = os.fsdecode(file.read())
                origin = origin and os.path.join(origin, *names[index:])
        return origin

    # Write operations.

    def prepare_write(self, path: str, keep_contents: bool = True) -> str:
        """Return the on-disk write target for `path`, first copying any existing file to the mirror."""
        source = self.get_read_path(path)
        source_type = _get_file_type(source)
        if not source_type:
            return self.prepare_create(path)
        if not self.is_protected(path) or source == (copy := self._get_mirror(path)):
            return source
        if source_type == stat.S_IFDIR:
            return self._make_mirror_directory(path)
        if source_type not in (stat.S_IFREG, stat.S_IFLNK):
            return source  # a device or a pipe
        self._make_mirror_directory(os.path.dirname(path))
        with suppress(FileExistsError):  # another worker has already copied `source`
            if source_type == stat.S_IFLNK:
                native.symlink(native.readlink(source), copy)
            else:
                self._copy_file(source, copy, keep_contents)
        return copy

    def prepare_create(self, path: str) -> str:
        """Return the path on disk for a new entry at `path`."""
        if _get_file_type(self.get_read_path(path)):
            raise _make_error(errno.EEXIST, path)
        return self._prepare_entry(path)

    def open_descriptor(self, path: str, flags: int, mode: int = 0o777) -> int:
        if not flags & WRITE_FLAGS:
            target = self.get_read_path(path)
        elif flags & os.O_CREAT and flags & os.O_EXCL:
            target = self.prepare_create(path)
        else:
            target = self.prepare_write(path, keep_contents=not flags & os.O_TRUNC)
        descriptor = native.open(target, flags, mode)
        self._path_by_descriptor[descriptor] = path
        return descriptor

    def remove_entry(self, path: str, remove_on_disk: Callable[[str], None]) -> None:
        """Delete `path` from the script's view. `remove_on_disk` is the original `unlink` or `rmdir`."""
        if not self.is_protected(path):
            return remove_on_disk(path)
        self._check_replaceable(path, is_directory=remove_on_disk is native.rmdir)
        if _get_file_type(copy := self._get_mirror(path)):
            remove_on_disk(copy)
        return self._hide_origin(path)

    def rename_entry(self, source: str, target: str, can_replace: bool) -> None:
        if not (self.is_protected(source) or self.is_protected(target)):
            return (native.replace if can_replace else native.rename)(source, target)
        if not (source_type := _get_file_type(self.get_read_path(source))):
            raise _make_error(errno.ENOENT, source)
        if os.path.normcase(source) == os.path.normcase(target):
            return None
        is_directory = source_type == stat.S_IFDIR
        if _is_within(target, source):
            raise _make_error(errno.EINVAL, source)
        if _get_file_type(self.get_read_path(target)):
            if not can_replace:
                raise _make_error(errno.EEXIST, target)
            self._check_replaceable(target, is_directory)
        destination = self._prepare_entry(target)
        if not self.is_protected(source):
            native.replace(source, destination)
            return self._hide_origin(target)
        if not self.is_protected(target):
            if is_directory:  # on EXDEV, `shutil.move` falls back to copying
                raise _make_error(errno.EXDEV, source)
            native.replace(self.prepare_write(source), destination)
            return self._hide_origin(source)
        origin = self._get_origin(source)
        if _get_file_type(copy := self._get_mirror(source)):
            native.replace(copy, destination)
        elif _get_file_type(destination):
            (native.rmdir if is_directory else native.unlink)(destination)
        self._discard_origins(target)
        if _get_file_type(origins := self._get_mirror(source, ORIGINS_DIRECTORY)):
            self._make_mirror_directory(os.path.dirname(target), ORIGINS_DIRECTORY)
            native.rename(origins, self._get_mirror(target, ORIGINS_DIRECTORY))
        self._write_origin(target, origin)
        return self._hide_origin(source)

    def _prepare_entry(self, path: str) -> str:
        parent = os.path.dirname(path)
        parent_on_disk = self.get_read_path(parent)
        if (parent_type := _get_file_type(parent_on_disk)) != stat.S_IFDIR:
            raise _make_error(errno.ENOTDIR if parent_type else errno.ENOENT, path)
        if not self.is_protected(path):
            self._make_real_directory(parent)
            return path
        if not native.access(parent_on_disk, os.W_OK):
            raise _make_error(errno.EACCES, path)
        self._make_mirror_directory(parent)
        return self._get_mirror(path)

    def _check_replaceable(self, path: str, is_directory: bool) -> None:
        if not (path_type := _get_file_type(self.get_read_path(path))):
            raise _make_error(errno.ENOENT, path)
        if is_directory != (path_type == stat.S_IFDIR):
            raise _make_error(errno.ENOTDIR if is_directory else errno.EISDIR, path)
        if is_directory and self.list_directory(path):
            raise _make_error(errno.ENOTEMPTY, path)

    def _make_real_directory(self, path: str) -> None:
        """Create `path` on disk. The parents of a library's cache may exist only in the mirror."""
        if not _get_file_type(path):
            self._make_real_directory(os.path.dirname(path))
            with suppress(FileExistsError):
                native.mkdir(path)

    def _make_mirror_directory(self, path: str, tree: str = FILES_DIRECTORY) -> str:
        """Create and return the mirror of `path` in `tree`.

        `tree` itself is never created, so that a late write cannot undo the cleanup.
        """
        mirror = self._get_mirror(path, tree)
        if not _get_file_type(mirror):
            if (parent := os.path.dirname(path)) != path:
                self._make_mirror_directory(parent, tree)
            with suppress(FileExistsError):
                native.mkdir(mirror)
        return mirror

    def _make_temporary_name(self) -> str:
        return os.path.join(self._scratch_directory, os.urandom(8).hex())

    def _copy_file(self, source: str, copy: str, keep_contents: bool) -> None:
        """Copy `source` to `copy` atomically. Raise `FileExistsError` if `copy` exists."""
        status, temporary = native.stat(source), self._make_temporary_name()
        with _io.open(source, "rb") as reader, _io.open(temporary, "wb") as writer:
            while keep_contents and (chunk := reader.read(1 << 20)):
                writer.write(chunk)
        native.utime(temporary, ns=(status.st_atime_ns, status.st_mtime_ns))
        native.chmod(temporary, stat.S_IMODE(status.st_mode))
        try:
            (native.rename if IS_WINDOWS else native.link)(temporary, copy)
        finally:
            with suppress(OSError):
                native.unlink(temporary)

    def _hide_origin(self, path: str) -> None:
        self._discard_origins(path)
        if _get_file_type(self._get_origin(path)):
            self._write_origin(path, "")

    def _write_origin(self, path: str, origin: str) -> None:
        directory = self._make_mirror_directory(path, ORIGINS_DIRECTORY)
        with _io.FileIO(directory + os.sep + ORIGIN_FILE, "w") as file:
            file.write(os.fsencode(origin))

    def _discard_origins(self, path: str) -> None:
        with suppress(FileNotFoundError):
            native.rename(self._get_mirror(path, ORIGINS_DIRECTORY), self._make_temporary_name())

    # Directory listing.

    def is_unchanged(self, directory: str) -> bool:
        """Return whether the unpatched functions list `directory` correctly."""
        return self._get_origin(directory) == directory and not any(
            _get_file_type(self._get_mirror(directory, tree))
            for tree in (FILES_DIRECTORY, ORIGINS_DIRECTORY)
        )

    def list_directory(self, directory: str) -> list[str]:
        names = dict.fromkeys(native.listdir(self.get_read_path(directory)))
        for tree in (FILES_DIRECTORY, ORIGINS_DIRECTORY):
            for name in _list_names(self._get_mirror(directory, tree)):
                if _get_file_type(self.get_read_path(os.path.join(directory, name))):
                    names[name] = None
                else:
                    names.pop(name, None)
        return list(names)

    def resolve_directory(self, path: Any) -> str:
        """Resolve `path`, the argument of `listdir` or `scandir`."""
        if isinstance(path, int):
            return self._get_descriptor_path(path)
        return self.resolve_path(os.curdir if path is None else path)

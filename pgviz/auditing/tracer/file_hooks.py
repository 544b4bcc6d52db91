"""Patch Python's file functions to redirect paths through an `Overlay`.

This file is loaded by path at interpreter startup, before other modules bind the patched
functions, so it must not import pgviz, `shutil`, `tempfile`, `glob` or `pathlib`.
"""

import _io
import builtins
import genericpath
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from pgviz.auditing.tracer.overlay import Overlay

IS_WINDOWS = os.name == "nt"
native: Any = sys.modules[os.name]

type Translate = Callable[[str], str]
"""A function from a path in the script to the path to use on disk."""


class DirectoryEntry:
    """An `os.DirEntry` for a directory that the script has changed."""

    def __init__(self, name: Any, path: Any, resolved_path: str) -> None:
        self.name, self.path, self._resolved_path = name, path, resolved_path

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._resolved_path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self._resolved_path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self._resolved_path)

    def is_junction(self) -> bool:
        return os.path.isjunction(self._resolved_path)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._resolved_path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._resolved_path) and (follow_symlinks or not self.is_symlink())


class DirectoryIterator:
    """A replacement for the iterator that `os.scandir` returns."""

    def __init__(self, entries: Iterator[DirectoryEntry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DirectoryEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __exit__ = close


def _patch_function(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Route calls to `owner.name` to `wrapper(original, ...)`. A missing attribute is skipped."""
    if not (original := getattr(owner, name, None)):
        return

    @wraps(original)
    def call_wrapper(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    if isinstance(owner, ModuleType):  # so that `call_wrapper` is pickled by reference
        call_wrapper.__module__ = owner.__name__
    is_static = isinstance(owner, type) and isinstance(original, type(len))
    setattr(owner, name, staticmethod(call_wrapper) if is_static else call_wrapper)
    for capability in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
        if owner is os and original in (supported := getattr(os, f"supports_{capability}")):
            supported.add(call_wrapper)


class _ErrorFilename:
    """A context manager that sets an `OSError`'s filename to the script's `path`, not the path on disk."""

    def __init__(self, path: Any) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            error.filename = os.fspath(self._path)


def _translate_argument(
    overlay: Overlay,
    owner: Any,
    name: str,
    translate: Translate,
    index: int = 0,
    keyword: str = "path",
    follow_symlinks: bool = True,
    dir_fd_keyword: str = "dir_fd",
) -> None:
    """Apply `translate` to the path that `owner.name` takes at `index` or as `keyword`."""

    def call_with_translated_path(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        path = args[index] if index < len(args) else kwargs.get(keyword)
        if not isinstance(path, str | bytes | os.PathLike):
            return original(*args, **kwargs)
        with _ErrorFilename(path):
            follow = follow_symlinks and kwargs.get("follow_symlinks", True)
            target: Any = translate(
                overlay.resolve_path(path, follow, kwargs.pop(dir_fd_keyword, None))
            )
            target = os.fsencode(target) if isinstance(path, bytes) else target
            if index < len(args):
                return original(*args[:index], target, *args[index + 1 :], **kwargs)
            return original(*args, **kwargs | {keyword: target})

    _patch_function(owner, name, call_with_translated_path)


def _patch_open(overlay: Overlay) -> None:
    def open_descriptor(
        _: object, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
    ) -> int:
        with _ErrorFilename(path):
            follow_symlinks = not flags & (os.O_EXCL | getattr(os, "O_NOFOLLOW", 0))
            return overlay.open_descriptor(
                overlay.resolve_path(path, follow_symlinks, dir_fd), flags, mode
            )

    def open_with_default_mode(path: Any, flags: int) -> int:
        return open_descriptor(None, path, flags, 0o666)

    def open_file(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # With an opener, the file's `name` stays the script's path. Other openers call `os.open`.
        if len(args) < 8 and not kwargs.get("opener"):
            kwargs["opener"] = open_with_default_mode
        return original(*args, **kwargs)

    class FileIOType(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return type.__instancecheck__(_io.FileIO if cls is FileIO else cls, instance)

    class FileIO(_io.FileIO, metaclass=FileIOType):  # type: ignore[metaclass]
        def __init__(
            self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None
        ) -> None:
            super().__init__(file, mode, closefd, opener or open_with_default_mode)

    _patch_function(os, "open", open_descriptor)
    _patch_function(io, "open", open_file)
    builtins.open, io.FileIO = io.open, FileIO  # type: ignore[misc]
    for module_name, alias in (("tarfile", "bltn_open"), ("bz2", "_builtin_open")):
        if module := sys.modules.get(module_name):  # already imported by a .pth file
            setattr(module, alias, io.open)


def _patch_os(overlay: Overlay) -> None:
    def list_directory(_: object, path: Any = None) -> list[Any]:
        with _ErrorFilename(path if isinstance(path, str | bytes | os.PathLike) else os.curdir):
            names = overlay.list_directory(overlay.resolve_directory(path))
        return list(map(os.fsencode, names)) if isinstance(path, bytes) else names

    def scan_directory(original: Callable[..., Any], path: Any = None) -> Any:
        directory = overlay.resolve_directory(path)
        is_descriptor = isinstance(path, int)
        prefix = "" if is_descriptor else os.curdir if path is None else os.fspath(path)
        if overlay.is_unchanged(directory):
            with suppress(OSError):  # `path` may contain a symlink that the script created
                if os.path.samestat(native.stat(prefix or path), native.stat(directory)):
                    return original(path)
        return DirectoryIterator(
            DirectoryEntry(
                name, os.path.join(prefix, name), os.path.join(directory, os.fsdecode(name))
            )
            for name in list_directory(None, path)
        )

    def remove_entry(original: Callable[..., Any], path: Any, *, dir_fd: int | None = None) -> None:
        with _ErrorFilename(path):
            overlay.remove_entry(overlay.resolve_path(path, False, dir_fd), original)

    def rename_entry(
        original: Callable[..., Any],
        src: Any,
        dst: Any,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
    ) -> None:
        source = overlay.resolve_path(src, False, src_dir_fd)
        target = overlay.resolve_path(dst, False, dst_dir_fd)
        overlay.rename_entry(
            source, target, can_replace=original is native.replace or not IS_WINDOWS
        )

    def check_access(original: Callable[..., bool], *args: Any, **kwargs: Any) -> bool:
        try:
            return original(*args, **kwargs)
        except OSError:
            return False

    def make_absolute_path(original: Callable[..., Any], path: Any) -> Any:
        """Join a relative `path` to `os.getcwd()`, as the working directory on disk may be in the mirror."""
        if not os.path.isabs(path):
            directory: Any = os.getcwdb() if isinstance(os.fspath(path), bytes) else os.getcwd()
            path = os.path.join(directory, path)
        return original(path)

    def resolve_real_path(original: Callable[..., Any], filename: Any, **kwargs: Any) -> Any:
        # `os.path.realpath` calls the patched `os.lstat` on every prefix. Importing torch makes
        # 2,000 `realpath` calls, which would take 2 s.
        if isinstance(filename, str) and not (kwargs or filename.startswith(("/dev/", "/proc/"))):
            with suppress(OSError):
                return overlay.resolve_path(filename)
        return original(filename, **kwargs)

    translate = partial(_translate_argument, overlay, os)
    for name in ("stat", "statx", "access", "chdir", "statvfs", "getxattr", "listxattr"):
        translate(name, overlay.get_read_path)
    for name in ("lstat", "readlink"):
        translate(name, overlay.get_read_path, follow_symlinks=False)
    for name in ("chmod", "chown", "chflags", "utime", "truncate", "setxattr", "removexattr"):
        translate(name, overlay.prepare_write)
    for name in ("lchmod", "lchown", "lchflags"):
        translate(name, overlay.prepare_write, follow_symlinks=False)
    for name in ("mkdir", "mkfifo", "mknod"):
        translate(name, overlay.prepare_create, follow_symlinks=False)
    translate("symlink", overlay.prepare_create, 1, "dst", False)
    translate("link", overlay.prepare_create, 1, "dst", False, "dst_dir_fd")
    translate("link", overlay.prepare_write, 0, "src", True, "src_dir_fd")
    for name in ("remove", "unlink", "rmdir"):
        _patch_function(os, name, remove_entry)
    for name in ("rename", "replace"):
        _patch_function(os, name, rename_entry)
    _patch_function(os, "access", check_access)
    _patch_function(os, "listdir", list_directory)
    _patch_function(os, "scandir", scan_directory)
    _patch_function(os, "getcwd", lambda original: overlay.to_script_path(original()))
    _patch_function(os, "getcwdb", lambda _: os.fsencode(os.getcwd()))
    if IS_WINDOWS:  # the Windows implementations bypass `os.stat` and `open`
        for name in ("exists", "lexists", "isdir", "isfile", "islink"):
            setattr(os.path, name, getattr(genericpath, name))
        _patch_function(os.path, "abspath", make_absolute_path)
        winapi = __import__("_winapi")
        _translate_argument(overlay, winapi, "CopyFile2", overlay.get_read_path)
        _translate_argument(overlay, winapi, "CopyFile2", overlay.prepare_write, 1)
    else:
        _patch_function(os.path, "realpath", resolve_real_path)


class LibraryPatcher:
    """An import hook that patches libraries that open files in native code or a subprocess."""

    MODULES = ("torch", "safetensors.torch", "pygame", "sqlite3", "subprocess")

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in self.MODULES else None
        if spec and spec.loader:
            _patch_function(spec.loader, "exec_module", self._load_patched_module)
            return spec
        return None

    def _load_patched_module(
        self, execute: Callable[[ModuleType], None], module: ModuleType
    ) -> None:
        execute(module)
        self.patch_module(module)

    def patch_module(self, module: ModuleType) -> None:
        overlay = self._overlay
        translate = partial(_translate_argument, overlay)
        overwrite = partial(overlay.prepare_write, keep_contents=False)
        match module.__name__:
            case "torch":
                translate(module._C.PyTorchFileWriter, "__init__", overwrite, 1)
                translate(module._C.PyTorchFileReader, "__init__", overlay.get_read_path, 1)
                translate(module.UntypedStorage, "from_file", overlay.get_read_path, 0, "filename")
            case "safetensors.torch":
                translate(module, "serialize_file", overwrite, 1, "filename")
                translate(module, "safe_open", overlay.get_read_path, 0, "filename")
            case "pygame":
                translate(module.image, "save", overwrite, 1, "file")
                translate(module.image, "load", overlay.get_read_path, 0, "file")
            case "sqlite3":
                _patch_function(module, "connect", self._connect_database)
                module.dbapi2.connect = module.connect
            case "subprocess":
                _patch_function(module.Popen, "__init__", self._redirect_ffmpeg)
                translate(module.Popen, "__init__", overlay.get_read_path, 10, "cwd")

    def _connect_database(self, connect: Callable[..., Any], database: Any, **kwargs: Any) -> Any:
        from urllib.parse import quote, urlsplit
        from urllib.request import url2pathname

        overlay, name = self._overlay, os.fsdecode(database)
        uri = urlsplit(name) if kwargs.get("uri") and name.startswith("file:") else None
        path = url2pathname(name, require_scheme=True) if uri else name
        if path in ("", ":memory:") or (uri and "mode=memory" in uri.query):
            return connect(database, **kwargs)
        translate = (
            overlay.get_read_path if uri and "mode=ro" in uri.query else overlay.prepare_write
        )
        target = translate(overlay.resolve_path(path))
        return connect(f"file:{quote(target)}?{uri.query}" if uri else target, **kwargs)

    def _redirect_ffmpeg(
        self, start: Callable[..., None], process: Any, args: Any, *rest: Any, **kwargs: Any
    ) -> None:
        """Redirect ffmpeg's last argument: the output file of `RecordVideo` and matplotlib animations."""
        overlay = self._overlay
        if isinstance(args, list | tuple) and "-i" in args[:-2]:
            program, output = os.fsdecode(args[0]), os.fsdecode(args[-1])
            if os.path.basename(program).startswith("ffmpeg") and not re.match(r"-|\w\w+:", output):
                output = os.path.join(kwargs.get("cwd") or "", output)
                args = [*args[:-1], overlay.prepare_write(overlay.resolve_path(output))]
        start(process, args, *rest, **kwargs)


def install_hooks(overlay: Overlay) -> None:
    """Redirect this process's file operations through `overlay`, permanently."""

    def write_bytecode(
        write: Callable[..., None], loader: Any, path: str, *args: Any, **kwargs: Any
    ) -> None:
        if not overlay.is_protected(overlay.resolve_path(path)):
            write(loader, path, *args, **kwargs)

    _patch_open(overlay)
    _patch_os(overlay)
    _patch_function(SourceFileLoader, "set_data", write_bytecode)
    patcher = LibraryPatcher(overlay)
    sys.meta_path.insert(0, patcher)
    for name in sys.modules.keys() & patcher.MODULES:
        patcher.patch_module(sys.modules[name])

"""Resolve and load user code from references such as `path/to/file.py:Name` or `module:Name`.

The part before the colon is the module spec. Resolving a reference executes no user code. Only
`load_object` and `load_module` do, and the window's process never calls them.
"""

import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from pgviz.plugins.script_slicing import Script, Statement
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import expand_home_directory

registered_objects: dict[str, Any] = {}
"""The objects passed through the Python API, keyed by code reference. Notebook classes have no file."""
_modules: dict[str, ModuleType] = {}


def is_code_reference(name: object) -> bool:
    return isinstance(name, str) and (":" in name or _is_file(name.strip()))


def split_reference(reference: str) -> tuple[str, str]:
    """Split `reference` into its module spec and attribute, which may be "".

    A Windows drive letter's colon is not a separator.
    """
    reference = reference.strip()
    module_spec, _, attribute = reference.rpartition(":")
    return (reference, "") if _is_file(reference) else (module_spec, attribute)


def register_object(value: Any) -> str:
    """Add the class, function or instance `value` to `registered_objects`, and return the key."""
    definition = value if hasattr(value, "__name__") else type(value)
    reference = f"{definition.__module__}:{definition.__name__}"
    registered_objects[reference] = value
    return reference


def _add_working_directory_to_path() -> None:
    """Add the working directory to `sys.path`. Python adds only the main script's directory."""
    if "" not in sys.path:
        sys.path.append("")


def find_source_file(reference: str) -> Path:
    """Return the source file for `reference`. Raise `BadInputError` for invalid syntax or a missing file."""
    module_spec, attribute = split_reference(reference)
    if not (attribute.isidentifier() and is_module_spec(module_spec)):
        raise BadInputError(
            f"Expected FILE.py:Name or module:Name, such as my_net.py:Net, got {reference!r:.60}."
        )
    return resolve_module_spec(module_spec)


def is_module_spec(module_spec: str) -> bool:
    return (
        _is_file(module_spec)
        or _is_module(module_spec)
        or _find_local_file(module_spec) is not None
    )


def resolve_module_spec(module_spec: str) -> Path:
    """Return the source file for `module_spec`. Raise `BadInputError` if there is none."""
    path = (
        expand_home_directory(Path(module_spec))
        if _is_file(module_spec)
        else _find_local_file(module_spec) or _find_module_file(module_spec)
    )
    if not (path and os.path.isfile(path)):  # noqa: PTH113  Path.is_file raises for a long name
        raise BadInputError(
            f"{'File' if _is_file(module_spec) else 'Module'} {module_spec!r:.80} was not found."
        )
    return path


@cache
def check_source_exists(reference: str) -> None:
    """Check that the file for `reference` exists. Cached, because an editor may later replace the file."""
    find_source_file(reference)


def load_object(reference: str) -> Any:
    """Return the object that `reference` names, executing its module if necessary."""
    if reference in registered_objects:
        return registered_objects[reference]
    module_spec, attribute = split_reference(reference)
    if not hasattr(module := load_module(module_spec, attribute), attribute):
        raise BadInputError(f"module {module_spec!r} has no attribute {attribute!r}")
    return getattr(module, attribute)


def load_module(module_spec: str, name: str = "") -> ModuleType:
    """Return the module for `module_spec`, executing the dependencies of `name`.

    `name` defaults to the module's environment classes. Each statement runs once per process, so
    editing the file cannot alter a run in progress.
    """
    if module_spec not in _modules:
        _add_working_directory_to_path()
        if (
            _is_file(module_spec)
            or _is_unimportable_local_file(module_spec)
            or _has_unguarded_use(module_spec, name)
        ):
            _modules[module_spec] = _ScriptModule(resolve_module_spec(module_spec).resolve())
        else:
            _modules[module_spec] = import_module(module_spec)
    if isinstance(module := _modules[module_spec], _ScriptModule):
        try:
            module.run_statements(name)
        except BaseException:
            del _modules[module_spec]
            raise
    return module


def find_instances(module: ModuleType, class_name: str) -> list[str]:
    """Return the names that the source of `module` binds to instances of `class_name`."""
    return module._script.find_instances(class_name) if isinstance(module, _ScriptModule) else []


def _has_unguarded_use(module: str, name: str) -> bool:
    local_file = None if module in sys.modules else _find_local_file(module)
    return bool(local_file and Script(local_file.resolve()).find_uses([name]))


def clear_caches(unload_modules: bool = False) -> None:
    """Clear the module caches, so that the next `load_object` call executes the source file again.

    `sys.modules` is process-wide, so imported modules are removed only if `unload_modules` is set.
    """
    for module_spec in _modules.keys() & sys.modules.keys() if unload_modules else ():
        del sys.modules[module_spec]
    _modules.clear()
    registered_objects.clear()
    check_source_exists.cache_clear()
    invalidate_caches()


def require_trusted(setting: str, value: Any, trusted_names: Iterable[str] | None) -> Any:
    """Return `value`, read from an untrusted file. Raise for a code reference not in `trusted_names`.

    A match returns the entry of `trusted_names`, because the source file may have moved. If
    `trusted_names` is None, every value is trusted.
    """
    if trusted_names is None or not is_code_reference(value):
        return value
    saved_reference = _strip_directories(value)
    for name in filter(is_code_reference, trusted_names):
        file, attribute = _strip_directories(name)
        # A class defined in a script or notebook is saved under __main__.
        if saved_reference in ((file, attribute), ("__main__", attribute)):
            return name
        if setting == "env" and (file, attribute) == (saved_reference[0], ""):
            return name  # `name` omits the attribute, so the file's only environment is used
    raise BadInputError(
        f"Loading this file would import {value!r:.80}. "
        f"If that code is trusted, pass the reference to --{setting}."
    )


def _is_file(module_spec: str) -> bool:
    return module_spec.lower().endswith(".py")


def _is_module(module_spec: str) -> bool:
    return all(part.isidentifier() for part in module_spec.split("."))


def _find_local_file(module: str) -> Path | None:
    """Return the file for `module` in the working directory, which takes precedence, or None."""
    path = Path(module.replace(".", "/") + ".py")
    return path if re.fullmatch(r"[\w -]+(\.[\w -]+)*", module) and os.path.isfile(path) else None  # noqa: PTH113


def _is_unimportable_local_file(module: str) -> bool:
    """Return whether `module` has a local file that `import` cannot load.

    For example, 01_walk.py has an invalid name, and another main.py may shadow the local one.
    """
    if (local_file := _find_local_file(module)) is None:
        return False
    imported_file = _find_module_file(module) if _is_module(module) else None
    return not (imported_file and imported_file.is_file() and imported_file.samefile(local_file))


def _strip_directories(reference: str) -> tuple[str, str]:
    """Return the module's base name and the attribute of `reference`."""
    module_spec, attribute = split_reference(reference.replace("\\", "/"))
    return module_spec.rpartition("/")[2].removesuffix(".py"), attribute


def _find_module_file(module: str) -> Path | None:
    """Return the file of `module` without importing its parent packages, unlike `find_spec`."""
    _add_working_directory_to_path()
    top_level, *submodules = module.split(".")
    try:
        spec = find_spec(top_level)
    except ValueError:  # __main__ has no spec
        return None
    for part in submodules:
        directories = spec.submodule_search_locations if spec else None
        spec = PathFinder.find_spec(part, list(directories or ()))
    return Path(spec.origin) if spec and spec.origin else None


class _ScriptModule(ModuleType):
    """A module executed from source, since the bytecode cache can miss a quick edit."""

    __slots__ = ("_executed", "_script")  # kept out of the module's namespace

    def __init__(self, path: Path) -> None:
        super().__init__(f"pgviz_user_{path.stem}")
        self._script = Script(path)
        self._executed: set[Statement] = set()
        self.__file__, sys.modules[self.__name__] = str(path), self
        packages = list(
            takewhile(lambda directory: (directory / "__init__.py").is_file(), path.parents)
        )
        self.__package__ = ".".join(directory.name for directory in reversed(packages)) or None
        for directory in (path.parent, *(package.parent for package in packages[-1:])):
            if str(directory) not in sys.path:  # so that sibling modules can be imported
                sys.path.append(str(directory))

    def run_statements(self, name: str) -> None:
        """Execute the statements selected for `name`. An import that it does not require may fail."""
        is_bound = any(name in statement.stores for statement in self._script.statements)
        roots = [name] if is_bound else self._script.env_classes
        selected, required = self._script.select_statements(roots)
        missing_names: set[str] = set()
        for statement in (candidate for candidate in selected if candidate not in self._executed):
            is_optional = bool(roots) and statement not in required
            if is_optional and statement.loads & missing_names:
                missing_names |= statement.stores
                continue
            try:
                exec(statement.code, vars(self))
                self._executed.add(statement)
            except ModuleNotFoundError:
                if not (is_optional and statement.stores):
                    raise
                missing_names |= statement.stores

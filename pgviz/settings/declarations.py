"""Read each method's declared metadata from source code, without importing the module.

The window needs a method's hyperparameters and formulas at startup, and imports neither torch nor user
code. So the literals in the class body are evaluated from the syntax tree, for built-in and user
methods alike. `learning/method.py` documents each declaration.
"""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from pgviz.plugins import user_code
from pgviz.settings.fields import BUILT_IN_METHODS, METHODS_DIRECTORY, select_settings
from pgviz.settings.metadata import Knob, Trait
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import ensure_final_period, format_unknown_name, suggest_alternatives

METHOD_SPECIFIC_SETTINGS = select_settings(Trait.METHOD_SPECIFIC)
LITERAL_NODE_TYPES = (
    *(ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.Starred, ast.Name, ast.Attribute),
    *(ast.UnaryOp, ast.USub, ast.BinOp, ast.Add, ast.BitOr, ast.keyword, ast.Load),
)


class MethodDeclarations(BaseModel):
    """The class attributes of a `Method` that the window reads."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str = ""
    about: str = ""
    reads: tuple[str, ...] = ("gamma",)
    knobs: dict[str, Knob] = {}
    has_critic: bool = False
    has_kl_in_loss: bool = False
    has_group_baseline: bool = False
    has_natural_gradient: bool = False
    defaults: dict[str, dict[str, Any]] = {}
    biases: tuple[str, ...] = ()
    has_closed_form: bool = False
    has_exact_std: bool = False
    formulas: dict[str, str] = {}


class MethodInfo(MethodDeclarations):
    class_name: str = ""
    is_built_in: bool = False
    error_message: str = ""
    """The error from parsing the method's source file, or "". If set, training raises an error and
    the window pauses.
    """


METHOD_KNOBS: dict[str, Knob] = {}
"""The hyperparameters declared by all loaded methods, by name. A run retains their values across
method switches.
"""
RESERVED_NAMES = {"p", "speed"}
"""Names that are invalid as keys of `Method.knobs`. Each options model adds its field names."""
_method_cache: dict[str, MethodInfo] = {}


def get_method_info(name: str) -> MethodInfo:
    if name not in _method_cache:
        _method_cache[name] = _read_method_info(name)
        METHOD_KNOBS.update(_method_cache[name].knobs)
    return _method_cache[name]


def get_known_methods() -> dict[str, MethodInfo]:
    """Return the metadata of the built-in methods and the loaded custom methods, by name."""
    return {name: get_method_info(name) for name in [*BUILT_IN_METHODS, *_method_cache]}


def load_named_methods(texts: Iterable[object]) -> None:
    """Load the metadata of the custom methods in `texts`, a list of method names and `--changes` strings."""
    for text in texts:
        if isinstance(text, str) and user_code.is_code_reference(text):
            is_changes = re.match(r"\s*-?\d+:", text)
            names = re.findall(r"(?i):method=('[^']*'|\S+)", text) if is_changes else [text]
            for name in filter(user_code.is_code_reference, names):
                with suppress(BadInputError):  # `Settings` validation reports the error
                    get_method_info(name.strip("' "))


def list_user_methods() -> list[str]:
    return [name for name in _method_cache if name not in BUILT_IN_METHODS]


def reload_method_info(name: str) -> None:
    """Reload the metadata of method `name` from source. On an error, update only `error_message`."""
    info = _read_method_info(name)
    _method_cache[name] = (
        _method_cache[name].model_copy(update={"error_message": info.error_message})
        if info.error_message
        else info
    )
    METHOD_KNOBS.update(info.knobs)


def clear_user_methods() -> None:
    for name in list_user_methods():
        del _method_cache[name]
    METHOD_KNOBS.clear()
    for info in _method_cache.values():
        METHOD_KNOBS.update(info.knobs)


def _read_method_info(name: str) -> MethodInfo:
    if name in BUILT_IN_METHODS:
        classes = _parse_classes(METHODS_DIRECTORY / f"{name.replace('-', '_')}.py")
        *_, (class_name, node) = classes.items()
        return _validate_declarations(
            _read_declarations(node, classes), class_name=class_name, is_built_in=True
        )
    if not user_code.is_code_reference(name):
        suggestion = suggest_alternatives(name, BUILT_IN_METHODS)
        raise BadInputError(f"{suggestion} Specify a custom method as FILE.py:Name.")
    module_spec, _, class_name = name.rpartition(":")
    method_class = user_code.registered_objects.get(name)
    path = Path(module_spec) if method_class else user_code.find_source_file(name)
    try:
        if method_class:
            values = {
                key: getattr(method_class, key)
                for key in MethodDeclarations.model_fields
                if hasattr(method_class, key)
            }
        elif class_name in (classes := _parse_classes(path)):
            values = _read_declarations(classes[class_name], classes)
        else:
            raise SyntaxError(format_unknown_name("class", class_name, classes or ["none"]))
        info = _validate_declarations(values, class_name=class_name)
    except (SyntaxError, ValueError, OSError) as error:
        line = f", line {line_number}" if (line_number := getattr(error, "lineno", None)) else ""
        reason = ensure_final_period(str(getattr(error, "msg", error)))
        error_message = f"Cannot parse method {class_name} ({path.name}{line}): {reason}"
        return MethodInfo(
            title=class_name,
            class_name=class_name,
            reads=METHOD_SPECIFIC_SETTINGS,
            error_message=error_message,
        )
    return info.model_copy(update={"title": _choose_title(info.title, class_name, path.stem)})


def _choose_title(*candidates: str) -> str:
    """Return the first of `candidates` that differs from every built-in method's title."""
    reserved_titles = {
        "",
        *(get_method_info(name).title.lower().replace("-", "") for name in BUILT_IN_METHODS),
    }
    unique_titles = (
        title for title in candidates if title.lower().replace("-", "") not in reserved_titles
    )
    return next(unique_titles, f"your {candidates[-1]}")


def _parse_classes(path: Path) -> dict[str, ast.ClassDef]:
    body = ast.parse(path.read_bytes(), path.name).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}


def _read_declarations(node: ast.ClassDef, classes: Mapping[str, ast.ClassDef]) -> dict[str, Any]:
    """Return the declarations of the class `node`, including inherited declarations."""
    values: dict[str, Any] = {}
    namespace: dict[str, Any] = {"Knob": Knob, "__builtins__": {}}
    preceding_classes = {
        name: definition for name, definition in classes.items() if definition.lineno < node.lineno
    }
    for base in reversed(node.bases):
        base_name = ast.unparse(base).rpartition(".")[2]
        base_values = _read_base_declarations(base_name, preceding_classes)
        values |= base_values
        namespace[base_name] = SimpleNamespace(**base_values)
    for statement in node.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(key)], value=value)
                | ast.AnnAssign(target=ast.Name(key), value=ast.expr() as value)
            ) if key in MethodDeclarations.model_fields:
                values[key] = _evaluate_literal(key, value, namespace)
    return values


def _read_base_declarations(
    base: str, preceding_classes: Mapping[str, ast.ClassDef]
) -> dict[str, Any]:
    if base in preceding_classes:
        return _read_declarations(preceding_classes[base], preceding_classes)
    for name in BUILT_IN_METHODS if base != "Method" else ():
        if name.replace("-", "") == base.lower():
            return {
                key: getattr(get_method_info(name), key) for key in MethodDeclarations.model_fields
            }
    return {}


def _evaluate_literal(key: str, expression: ast.expr, namespace: dict[str, Any]) -> Any:
    """Evaluate `expression` without running user code.

    `expression` may contain literals, `Knob(...)` and base class attributes, combined with + and |.
    """
    try:
        for node in ast.walk(expression):
            is_knob = isinstance(node, ast.Call) and ast.unparse(node.func) == "Knob"
            is_unknown_attribute = (
                isinstance(node, ast.Attribute) and node.attr not in MethodDeclarations.model_fields
            )
            if is_unknown_attribute or not (is_knob or isinstance(node, LITERAL_NODE_TYPES)):
                raise ValueError(f"got the expression {ast.unparse(node):.40}")
        return eval(compile(ast.Expression(expression), "<declaration>", "eval"), namespace)
    except Exception as error:
        syntax_error = SyntaxError(f"{key} must consist of literal values: {error}")
        syntax_error.lineno = expression.lineno
        raise syntax_error from None


def _validate_declarations(values: Mapping[str, Any], **extra_fields: Any) -> MethodInfo:
    try:
        info = MethodInfo(**values, **extra_fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise ValueError(
            f"{first_error['loc'][0]}: {first_error['msg']}, got {first_error['input']!r:.40}"
        ) from None
    if unknown_names := sorted(
        set(info.reads) - {*METHOD_SPECIFIC_SETTINGS, *info.knobs} - RESERVED_NAMES
    ):
        raise ValueError(
            "reads: " + format_unknown_name("setting", unknown_names[0], METHOD_SPECIFIC_SETTINGS)
        )
    for name, knob in info.knobs.items():
        if name in RESERVED_NAMES:
            raise ValueError(f"knobs: the name {name!r} is reserved by pgviz")
        if not (name.isidentifier() and name.islower()):
            raise ValueError(f"knobs: each key must be a lower-case identifier, got {name!r:.60}")
        if not knob.values or knob.default not in knob.values:
            raise ValueError(
                f"knobs: {name!r} requires a `default` in `values`, "
                f"got default={knob.default!r:.40} and values={knob.values!r:.60}"
            )
        if knob.is_numeric:
            info.knobs[name] = replace(knob, values=tuple(sorted(knob.values)))
    return info


# Register the built-in methods' knobs first, so that a user's knob of the same name replaces them.
get_known_methods()

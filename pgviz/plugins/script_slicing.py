"""Select the top-level statements of a user's file that define a class, omitting its training code.

Students often keep an environment and its training in one file with no `__main__` guard. Every
statement before the first use of the class is selected. After that, only definitions,
registrations and their dependencies are.
"""

import __future__

import ast
import dis
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

DEFINITION_NODES = ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
TRAINING_CALLS = {"step", "learn", "backward"}
TRAINING_PACKAGES = ("stable_baselines3", "sb3_contrib")
NON_ENV_BASE_PATTERN = re.compile(
    r"(Module|Model|Callback|Extractor|Policy|Enum|Tuple|Error|Exception|object)$"
)


@dataclass(frozen=True, eq=False)
class Statement:
    """One compiled top-level statement, with the global names loaded, stored and called."""

    node: ast.stmt
    code: CodeType
    loads: frozenset[str]
    """The global names that the statement reads, including those in nested functions."""
    stores: frozenset[str]
    calls: frozenset[str]
    """The last identifier of each callee expression: "make" for `gym.make(...)`."""

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, DEFINITION_NODES) or _is_main_guard(self.node)

    @property
    def is_registration(self) -> bool:
        return not self.is_definition and any(name.startswith("register") for name in self.calls)


class Script:
    """A parsed source file whose top-level statements can be executed individually."""

    def __init__(self, path: Path) -> None:
        tree = ast.parse(path.read_bytes(), path)
        flags = compile(tree, path, "exec", dont_inherit=True).co_flags
        flags &= __future__.annotations.compiler_flag
        self.statements = [_compile_statement(node, path, flags) for node in tree.body]
        self._functions = {
            statement.node.name: statement
            for statement in self.statements
            if isinstance(statement.node, ast.FunctionDef)
        }
        self._trainer_names = {
            name
            for statement in self.statements
            if isinstance(statement.node, ast.Import | ast.ImportFrom)
            and any(package in ast.unparse(statement.node) for package in TRAINING_PACKAGES)
            for name in statement.stores
        }
        self.env_classes = _find_env_classes(tree)

    def find_instances(self, class_name: str) -> list[str]:
        """Return the names that a top-level statement binds to `class_name(...)`."""
        names = (
            name
            for statement in self.statements
            if isinstance(statement.node, ast.Assign | ast.AnnAssign)
            and class_name in statement.calls
            for name in statement.stores
        )
        return [*dict.fromkeys(name for name in names if not name.startswith("__"))]

    def find_uses(self, names: Iterable[str]) -> list[Statement]:
        """Return the statements that train, create an environment, or load a class in `names`."""
        class_names = {*names, *self.env_classes}
        return [
            statement
            for statement in self.statements
            if not (statement.is_definition or statement.is_registration)
            and (
                self._is_training(statement)
                or any(
                    part.loads & class_names or "make" in part.calls
                    for part in self._list_reachable_statements(statement)
                )
            )
        ]

    def select_statements(self, names: Iterable[str]) -> tuple[list[Statement], set[Statement]]:
        """Return the statements to execute for `names`, and the subset that `names` depend on."""
        names = set(names)
        uses = self.find_uses(names)
        first_use_index = self.statements.index(uses[0]) if uses else len(self.statements)
        required = self._find_dependencies(
            names, {name for statement in uses for name in statement.stores}
        )
        selected = [
            statement
            for index, statement in enumerate(self.statements)
            if index < first_use_index or statement.is_definition or statement in required
        ]
        return selected, required

    def _find_dependencies(self, names: set[str], instances: set[str]) -> set[Statement]:
        """Return the registration statements, and the transitive dependencies of those and of `names`."""
        candidates = [
            statement for statement in self.statements if not self._is_training(statement)
        ]
        imports = (
            statement
            for statement in candidates
            if isinstance(statement.node, ast.Import | ast.ImportFrom)
        )
        # A method call may mutate a container. Calls on a module or instance are treated as I/O.
        unmodifiable = instances.union(*(statement.stores for statement in imports))
        targets = {
            statement: self._find_targets(statement, unmodifiable) for statement in candidates
        }
        required = {statement for statement in candidates if statement.is_registration}
        while True:
            names = names.union(*(statement.loads for statement in required))
            dependencies = {statement for statement in candidates if targets[statement] & names}
            if dependencies <= required:
                return required
            required |= dependencies

    def _find_targets(self, statement: Statement, unmodifiable: set[str]) -> set[str]:
        """Return the names that `statement` binds or may modify."""
        targets = set(statement.stores)
        for part in () if statement.is_definition else self._list_reachable_statements(statement):
            for node in ast.walk(part.node):
                match node:
                    case ast.Global(names):
                        targets.update(names)
                    case ast.Attribute(owner, ctx=ast.Store()) | ast.Subscript(
                        owner, ctx=ast.Store()
                    ):
                        targets |= _get_root_name(owner) & part.loads
                    case ast.Call(ast.Attribute(owner, "init")):  # as in pygame.init()
                        targets |= _get_root_name(owner)
                    case ast.Call(ast.Attribute(owner)):
                        targets |= _get_root_name(owner) & part.loads - unmodifiable
        return targets

    def _is_training(self, statement: Statement) -> bool:
        return not statement.is_definition and any(
            part.calls & TRAINING_CALLS or part.loads & self._trainer_names
            for part in self._list_reachable_statements(statement)
        )

    def _list_reachable_statements(self, statement: Statement) -> list[Statement]:
        """Return `statement` and the top-level functions that `statement` calls transitively."""
        parts = [statement]
        for part in parts:
            called = (self._functions.get(name) for name in part.calls & part.loads)
            parts += [function for function in called if function and function not in parts]
        return parts


def _compile_statement(node: ast.stmt, path: Path, flags: int) -> Statement:
    code = compile(ast.Module([node], []), path, "exec", flags, dont_inherit=True)
    if _is_main_guard(node):  # the guard's body is never executed
        return Statement(node, code, frozenset(), frozenset(), frozenset())
    loads = {
        instruction.argval
        for nested in _walk_code(code)
        for instruction in dis.get_instructions(nested)
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL")
    }
    stores = {
        instruction.argval
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("STORE_NAME", "STORE_GLOBAL")
    }
    callees = (child.func for child in ast.walk(node) if isinstance(child, ast.Call))
    calls = {getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees}
    return Statement(node, code, frozenset(loads), frozenset(stores), frozenset(calls))


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from _walk_code(constant)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and "'__main__'" in ast.unparse(node.test)


def _get_root_name(node: ast.expr) -> frozenset[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return frozenset([node.id] if isinstance(node, ast.Name) else [])


def _find_env_classes(tree: ast.Module) -> list[str]:
    """Return the names of the classes in `tree` that may be environments, judged by syntax only."""
    names = []
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            methods = {member.name for member in node.body if isinstance(member, ast.FunctionDef)}
            bases = [
                base
                for base in map(ast.unparse, node.bases)
                if not NON_ENV_BASE_PATTERN.search(base)
            ]
            names += [node.name] if bases or {"reset", "step"} <= methods else []
    return names

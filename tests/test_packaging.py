"""Tests that the declared dependencies cover the imported packages."""

import re
import sys
import tomllib
from importlib.metadata import distribution

from packaging.requirements import Requirement

from tests.support.helpers import ROOT

IMPORT_STATEMENT = re.compile(r"(?m)^ *(?:lazy )?(?:import (\w+)|from (\w+)[\w.]* import )")


def test_imported_packages_are_declared_with_compatible_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    specifiers = {
        requirement.name: requirement.specifier
        for requirement in map(Requirement, project["dependencies"])
    }
    declared_packages = {
        re.split(r"[/.]", row)[0]
        for name in specifiers
        for row in distribution(name).read_text("RECORD").splitlines()
    }
    imported_packages = {
        package
        for path in (ROOT / "pgviz").rglob("*.py")
        for match in IMPORT_STATEMENT.findall(path.read_text("utf-8"))
        for package in filter(None, match)
    }
    assert "torch" in imported_packages
    assert imported_packages - declared_packages - sys.stdlib_module_names == {"pgviz"}
    assert "3.10.0" not in specifiers["matplotlib"]
    for line in (ROOT / "requirements.txt").read_text("utf-8").splitlines()[1:]:
        name, pinned_version = line.split("==")
        assert pinned_version in specifiers[name], name

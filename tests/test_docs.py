"""The documentation's links, flags and commands."""

import re
import shlex
import shutil

import pytest

from pgviz.analysis import book
from pgviz.cli.commands import pgviz
from pgviz.lessons import reference
from tests.support.helpers import ROOT, use_preloaded_workers

MANUAL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = sorted({*ROOT.glob("*.md"), *MANUAL_PAGES})
FENCED_BLOCK = re.compile(r"(?ms)^```\w*\n(.*?)^```")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
FLAGS_OUTSIDE_TABLES = {"--sentences", "--settings", "--version", "--votes"}
"""Flags that the manual documents in a paragraph instead of a table row."""
UNDECLARED_FLAGS = {"--help", "--index-url", "--damping", "--elite-fraction"}
"""Flags of Click, of pip, and of the `knobs` of `natural.py` and `cross_entropy.py`."""
INCOMPLETE_COMMAND = re.compile(r"\b[A-Z]+\b|WxH|\||^pgviz (sweep|audit|watch|train --runs)$")
SLOW_FUNCTIONS = (
    "pgviz.cli.commands.audit_script",
    "pgviz.cli.commands.watch_script",
    "pgviz.cli.challenges.check_levels",
    "pgviz.cli.tour.check_tour",
    "pgviz.cli.tour.write_handout",
)
"""The functions that are replaced, so that their commands only validate the flags and the files.

Each has its own tests.
"""


def find_anchors(page):
    text = FENCED_BLOCK.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.+)$", text)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_source_files_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in find_anchors(target), anchor
    for path in re.findall(r"`([\w/]+/\w+\.py)`", text):
        assert (ROOT / path).exists() or (ROOT / "pgviz" / path).exists(), path


def read_manual():
    return "\n".join(page.read_text(encoding="utf-8") for page in MANUAL_PAGES)


def get_parameters():
    return [param for command in (pgviz, *pgviz.commands.values()) for param in command.params]


def test_every_flag_is_documented():
    manual = read_manual()
    table_rows = "\n".join(re.findall(r"(?m)^\|.*", manual))
    documented = {*FLAG.findall(table_rows), *FLAGS_OUTSIDE_TABLES & {*FLAG.findall(manual)}}
    flags = {param.opts[0] for param in get_parameters() if param.opts[0].startswith("--")}
    assert flags - documented == set()


def test_every_documented_flag_exists():
    flags = {flag for param in get_parameters() for flag in (*param.opts, *param.secondary_opts)}
    assert set(FLAG.findall(read_manual())) - flags - UNDECLARED_FLAGS == set()


def find_commands(page):
    """Return the commands and the flags with values in `page`, except those with placeholders.

    Only code blocks and code spans are searched, so the result does not depend on the prose.
    """
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(rf"{FENCED_BLOCK.pattern}|^ {{4}}[^\n]*", text)
    code = "\n".join(block[0] for block in blocks)
    lines = re.findall(r"(?m)^(?:\$ | {4})?((?:pgviz |--vary )[^#\n]*?)\s*(?:#.*)?$", code)
    spans = re.findall(r"`(pgviz [^`]+|--[a-z-]+ [^`]+)`", text)
    return [
        command
        for command in dict.fromkeys([*lines, *spans])
        if not INCOMPLETE_COMMAND.search(command)
    ]


def complete_command(command, page):
    """Return runnable arguments for `command`, with flags added that limit its run time.

    An example that consists only of flags is added to a command that suits `page`.
    """
    arguments = shlex.split(command)
    if arguments[0] == "--vary":
        env = {"hidden": "cartpole", "holes": "lake", "env_kwargs": "FrozenLake-v1"}
        arguments = ["pgviz", "sweep", "--env", env[arguments[1].partition("=")[0]], *arguments]
    elif arguments[0] == "--update" and page.name == "lab.md":
        arguments = ["pgviz", "figure", "13.1", "--out", "figure.png", *arguments]
    elif arguments[0] != "pgviz":
        has_network = arguments[0] in ("--hidden", "--scaling", "--reset-options", "--max-kl")
        env = (
            page.stem
            if page.stem in ("words", "pong")
            else "CartPole-v1"
            if has_network or arguments[:2] == ["--preset", "fast"]
            else "corridor"
        )
        arguments = ["pgviz", "--env", env, *arguments]
    arguments, subcommand = arguments[1:], arguments[1]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    limits = {
        "train": ["--updates", 1],
        "sweep": ["--runs", 1, "--updates", 1, "--cores", 1],
        "evaluate": ["--episodes", 2],
        "gradient": ["--samples", 2, "--from-update", 1],
        "figure": ["--runs", 1],
        "audit": ["--updates", 6],
        "check": [],
    }.get(subcommand, ["--headless", "--seconds", 0.01])
    if {"--check", "--handout", "--list", "--verify"} & set(arguments):
        limits = []
    return [*arguments[:end], *limits, *arguments[end:]]


@pytest.fixture(scope="module")
def passed_commands():
    """The argument tuples that have run successfully, so that other pages need not repeat them."""
    return set()


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_every_documented_command_runs(
    page, passed_commands, request, tmp_path, monkeypatch, capsys
):
    run_command, script = request.getfixturevalue("pgviz"), ROOT / "docs/examples/my_reinforce.py"
    use_preloaded_workers(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(book, "EPISODE_COUNT", 10)
    monkeypatch.setattr(reference, "SECTIONS", dict([*reference.SECTIONS.items()][:1]))
    for name in SLOW_FUNCTIONS:
        monkeypatch.setattr(name, lambda *_: 0)
    # Each graded submission imports torch, so keep only one.
    other_students = shutil.ignore_patterns("student-[!3]")
    shutil.copytree(script.parent, tmp_path / "docs/examples", ignore=other_students)
    shutil.copy(script, "ppo.py")
    shutil.copy(ROOT / "docs/examples/my_net.py", "net.py")
    shutil.copy(ROOT / "pgviz/methods/reinforce.py", "mine.py")
    (tmp_path / "mine.txt").write_text("the tea is hot")
    examples = re.findall(r"(?s)```toml\n(.*?)```", page.read_text(encoding="utf-8"))
    for command in find_commands(page):
        if "mine.toml" in command:
            index = -1 if "--settings" in command else 0
            (tmp_path / "mine.toml").write_text(examples[index], encoding="utf-8")
        # The tests' shared trainer process keeps the working directory in which it started.
        arguments = [
            tmp_path / argument if re.fullmatch(r"[\w/]+\.py(:\w+)?", str(argument)) else argument
            for argument in complete_command(command, page)
        ]
        if (key := tuple(map(str, arguments))) in passed_commands:
            continue
        # The example submission has a deliberate fault, and one update cannot reach the goal.
        expected = int("--rubric" in arguments or "--until-solved" in arguments)
        assert run_command(*arguments) == expected, (command, capsys.readouterr().err)
        if "." not in command:  # a command with a file name may depend on the page
            passed_commands.add(key)


def test_find_commands_extracts_code_blocks_and_spans(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "pgviz is the subject of this sentence\n"
        "```sh\n$ pgviz train --runs 2  # a comment\n```\n"
        "    pgviz --env lake\n"
        'Use `--word-scores "good=1 bad=-1"` or `--updates N`.\n'
    )
    expected = ["pgviz train --runs 2", "pgviz --env lake", '--word-scores "good=1 bad=-1"']
    assert find_commands(page) == expected
    assert sum(len(find_commands(page)) for page in MANUAL_PAGES) > 50

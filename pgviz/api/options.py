"""The validated models of the flags that are not settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pgviz.api.paths import (
    CsvPath,
    FigurePath,
    InputPath,
    LogDirectory,
    OutputDirectory,
    OutputPath,
    ReportPath,
    SavedRunPath,
    check_distinct_paths,
    require_suffix,
)
from pgviz.lessons.presets import load_presets, merge_settings
from pgviz.runs.run import MAX_UPDATES
from pgviz.settings.corpus import read_corpus
from pgviz.settings.declarations import RESERVED_NAMES
from pgviz.utils.files import escape_unprintable
from pgviz.utils.validation import ValidatedModel, format_flag
lazy from pgviz.lessons.levels.submission import MAX_NAME_LENGTH

MAX_RUNS, MAX_TOTAL_UPDATES = 10_000, 20_000_000
MAX_SAMPLES = 100_000_000
MAX_EPISODES = 1_000_000
SUBMISSION_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Metavar:
    """Field metadata: the placeholder for the flag's value in `--help`."""

    text: str


def select_flags(model: type[ValidatedModel], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `flags` that are fields of `model` and are not None."""
    return {name: flags[name] for name in model.get_field_names() if flags.get(name) is not None}


def validate_flags[Model: ValidatedModel](model: type[Model], flags: Mapping[str, Any]) -> Model:
    """Return an instance of `model` from the matching entries of `flags`, or raise `BadInputError`."""
    return model.from_values(select_flags(model, flags))


def _parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)
    if match and 1024 <= int(match[1]) <= 7680 and 576 <= int(match[2]) <= 4320:
        return int(match[1]), int(match[2])
    raise ValueError(f"Expected WIDTHxHEIGHT from 1024x576 to 7680x4320, got {text!r:.60}.")


def _clean_student_name(name: str) -> str:
    name = " ".join(name.split())
    if not (0 < len(name) <= MAX_NAME_LENGTH and escape_unprintable(name) == name):
        raise ValueError(f"Expected 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


StudentName = Annotated[str, AfterValidator(_clean_student_name)]


class Sources(ValidatedModel):
    """The sources of settings other than individual flags."""

    preset: str | None = Field(
        None, description=f"Start from a preset: {', '.join(load_presets())}."
    )
    settings: InputPath | None = Field(
        None, description="Read settings from a TOML file. Flags override it."
    )
    corpus: InputPath | None = Field(
        None, description="For --env words: a UTF-8 text file with one sentence per line."
    )

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any], options: ValidatedModel) -> Self:
        """Return the `Sources` in `flags`. Raise `BadInputError` if a source path is also in `options`."""
        sources = validate_flags(cls, flags)
        check_distinct_paths(
            {format_flag(name): path for name, path in sources if isinstance(path, Path)}, options
        )
        return sources

    def merge_settings(self, flags: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Return the merged source settings overridden by `flags`, and the explicitly set names."""
        corpus = {"sentences": read_corpus(self.corpus)} if self.corpus else {}
        return merge_settings(self.preset, self.settings, {**flags, **corpus})


class RunOptions(ValidatedModel):
    updates: int | None = Field(
        None, ge=0, le=MAX_UPDATES, description="Stop after this many additional updates."
    )
    replay: InputPath | None = Field(
        None, description="Load the settings and changes from a JSON report."
    )
    changes: str = Field("", description='Change settings at given updates: "12:lr=0.005 30:p=1".')
    open: InputPath | None = Field(
        None, description="Continue a saved run. The file is not modified."
    )
    from_update: int | None = Field(
        None, ge=0, le=MAX_UPDATES, description="Start after this many updates."
    )
    save: SavedRunPath | None = Field(
        None, description="Save the run as this .pgviz file at the end."
    )
    csv: CsvPath | None = Field(None, description="Write the learning curve to this CSV file.")
    report: ReportPath | None = Field(
        None, description="Write a report of the run to this JSON file."
    )
    export: Annotated[OutputPath, require_suffix(".pt", ".pth")] | None = Field(
        None, description="Write the final policy's state_dict to this file, for torch.load."
    )
    tensorboard: Annotated[LogDirectory | None, Metavar("DIRECTORY")] = Field(
        None, description="Write the curve and the info metrics to this TensorBoard directory."
    )


class TrainOptions(RunOptions):
    until_solved: bool = Field(False, description="Stop once solved; exit 1 if that never happens.")
    runs: int | None = Field(
        None, ge=1, le=MAX_RUNS, description="Train this many independent runs."
    )


class SweepOptions(ValidatedModel):
    runs: int = Field(5, ge=1, le=MAX_RUNS, description="Runs per combination. Default: 5.")
    updates: int | None = Field(
        None, ge=1, le=MAX_UPDATES, description="Updates per run. Default: 300."
    )
    steps: int | None = Field(
        None, ge=1, le=10**12, description="Stop each run after this many environment steps."
    )
    changes: str = Field("", description=RunOptions.model_fields["changes"].description)
    cores: int | None = Field(
        None, ge=1, le=256, description="Worker processes. Default: one per CPU core."
    )
    out: FigurePath | None = Field(None, description="Draw the figure, as PNG, SVG or PDF.")
    csv: CsvPath | None = Field(
        None, description="Write every run's learning curve to this CSV file."
    )
    report: ReportPath | None = Field(None, description="Write every run to this JSON file.")


class GradientOptions(ValidatedModel):
    samples: int | None = Field(
        None,
        ge=2,
        le=MAX_SAMPLES,
        description="Estimates to sample. Default: 100,000, or 200 for a network.",
    )
    open: InputPath | None = Field(None, description="Load the policy and critic of a saved run.")
    from_update: int | None = Field(
        None, ge=0, le=MAX_UPDATES, description="Use the policy and critic after this many updates."
    )
    report: ReportPath | None = Field(None, description="Write the statistics to this JSON file.")


class EvaluateOptions(ValidatedModel):
    episodes: int = Field(
        100, ge=1, le=MAX_EPISODES, description="Episodes to evaluate. Default: 100."
    )
    greedy: bool = Field(
        False, description="Always take the most probable action, or the mean of a continuous one."
    )
    open: InputPath | None = Field(
        None, description="Load the policy and environment of a saved run."
    )
    from_update: int | None = Field(
        None,
        ge=0,
        le=MAX_UPDATES,
        description="Use the saved run's policy after this many updates.",
    )
    report: ReportPath | None = Field(None, description="Write every score to this JSON file.")


class AuditOptions(ValidatedModel):
    updates: int | None = Field(
        None,
        ge=1,
        le=MAX_UPDATES,
        description="Stop the script after this many updates. Default: once the evidence is sufficient.",
    )
    patience: float = Field(
        10,
        ge=1,
        le=86_400,
        description="Timeout in seconds for the script's next environment step or gradient. Default: 10.",
    )
    timeout: float | None = Field(
        None,
        gt=0,
        le=86_400,
        description="Timeout in seconds for each script's whole audit. "
        f"Default: {SUBMISSION_TIMEOUT_SECONDS} when grading, none for a single script.",
    )
    report: ReportPath | None = Field(None, description="Write the findings to this JSON file.")
    rubric: InputPath | None = Field(
        None, description="Award points for the requirements in this TOML file."
    )
    csv: CsvPath | None = Field(None, description="Write one row per submission to this CSV file.")
    feedback: Annotated[OutputDirectory | None, Metavar("DIRECTORY")] = Field(
        None, description="Write one text file per submission to this directory."
    )
    entry: Annotated[str | None, Metavar("PATTERN")] = Field(
        None, description='In a directory, audit only scripts with this name, as in "train*.py".'
    )
    cores: int | None = Field(
        None, ge=1, le=256, description="Submissions to run at once. Default: one per CPU core."
    )


class FigureOptions(ValidatedModel):
    out: FigurePath = Field(description="The output file: PNG, SVG or PDF.")
    runs: int = Field(
        100, ge=1, le=MAX_RUNS, description="Runs to average. Default: 100, as in the book."
    )
    seed: int = Field(0, ge=0, le=2**62, description="The random seed.")
    update: Literal["summed", "per-step"] = Field(
        "per-step", description="When to apply the gradient. Default: per-step, as in the book."
    )


class ScreenOptions(ValidatedModel):
    """The options of every command that opens a window."""

    headless: bool = Field(
        False, description="Run off screen on a virtual clock, for 10 s by default."
    )
    size: Annotated[tuple[int, int] | None, BeforeValidator(_parse_size)] = Field(
        None, description="The window size, as in 1920x1080. Default: fitted to the display."
    )
    fullscreen: bool = Field(False, description="Start in fullscreen mode.")
    view: Literal["stage", "instruments"] = Field(
        "stage", description="The layout: a large stage, or a small stage with every panel."
    )
    speed: Literal["slow", "normal", "turbo"] = Field(
        "normal", description="The initial playback speed."
    )
    paused: bool = Field(False, description="Start paused.")
    seconds: float | None = Field(
        None, ge=0, le=86_400, description="Quit after this many seconds."
    )
    keys: str = Field(
        "", description='Press keys at given times, in seconds: "1:up 2.5:space 3:shift+r".'
    )
    screenshot: Annotated[OutputPath, require_suffix(".png")] | None = Field(
        None, description="Save the last frame as a PNG."
    )
    record: Annotated[OutputPath, require_suffix(".mp4", ".gif")] | None = Field(
        None, description="Record the window as MP4 or GIF."
    )
    theme: Literal["dark", "light", "contrast"] = Field(
        "dark", description="The colour theme. Use light on a low-contrast projector."
    )
    display: int = Field(0, ge=0, le=63, description="The index of the display to use, from 0.")
    reduced_motion: bool = Field(
        False, description="Disable the hop, confetti and rain animations."
    )


class WindowOptions(ScreenOptions, RunOptions):
    pass


class WatchOptions(ScreenOptions):
    updates: int | None = Field(
        None, ge=1, le=MAX_UPDATES, description="Stop the script and quit after this many updates."
    )
    report: ReportPath | None = Field(None, description="Write the audit to this JSON file.")


class CardOptions(ValidatedModel):
    """The options for a lesson or level file. The file may import only the code in `trusted_code`."""

    conflicting_names: ClassVar[dict[str, tuple[str, ...]]]
    """The options that cannot be combined with each option."""

    seed: int | None = Field(None, ge=0, le=2**62, description="Use this seed on every card.")
    env: str | None = Field(None, description="An environment module:Id that the file may import.")
    policy: str | None = Field(None, description="A policy FILE.py:Name that the file may import.")
    method: str | None = Field(None, description="A method FILE.py:Name that the file may import.")

    @property
    def trusted_code(self) -> list[str]:
        return list(filter(None, (self.env, self.policy, self.method)))

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        given_names = {name for name, value in self if value is not None and value is not False}
        for name, other_names in self.conflicting_names.items():
            for other_name in other_names:
                if {name, other_name} <= given_names:
                    raise ValueError(f"--{name} cannot be combined with --{other_name}.")
        return self


class TourOptions(CardOptions):
    conflicting_names: ClassVar = {
        "check": ("handout", "list"),
        "handout": ("list", "card"),
        "list": ("card",),
    }

    check: bool = Field(
        False, description="Play every card headless, and exit 1 if a claim is false."
    )
    card: Annotated[str | None, Metavar("N|ID")] = Field(
        None, max_length=100, description="Start at this card, or check only this one."
    )
    list: bool = Field(False, description="Print each card's number, id and title.")
    handout: Annotated[OutputPath, require_suffix(".pdf")] | None = Field(
        None, description="Write the lesson to this PDF file, one page per card."
    )

    @property
    def headless_flag(self) -> str:
        """The given flag that replaces the window, or ""."""
        flags = (format_flag(name) for name in ("check", "handout", "list") if getattr(self, name))
        return next(flags, "")


class ChallengeOptions(CardOptions):
    conflicting_names: ClassVar = {
        "verify": ("check", "student", "submission", "seed"),
        "seed": ("student", "submission"),
        "check": ("submission",),
    }

    level: int | None = Field(
        None, ge=1, le=200, description="Open this level, or check or verify only this one."
    )
    student: Annotated[StudentName | None, Metavar("NAME")] = Field(
        None, description="Play with the seeds and puzzles that follow from this name."
    )
    submission: Annotated[OutputPath, require_suffix(".json")] | None = Field(
        None, description="Keep each level's best moves in this JSON file, to hand in."
    )
    verify: bool = Field(
        False, description="Replay the submissions in each PATH, and exit 1 unless all verify."
    )
    check: bool = Field(
        False, description="Exit 1 unless 20 students can win each level, but not by guessing."
    )
    cores: int | None = Field(
        None, ge=1, le=256, description="The processes for --check or --verify. Default: all cores."
    )
    run_code: bool = Field(False, description="Allow the Python programs in FILE's bug levels.")

    @property
    def headless_flag(self) -> str:
        """The given flag that replaces the window, or ""."""
        return "--check" if self.check else "--verify" if self.verify else ""

    @model_validator(mode="after")
    def _check_cores(self) -> Self:
        if self.cores and not self.headless_flag:
            raise ValueError("--cores requires --check or --verify.")
        return self


# A custom method's hyperparameters become flags, so the existing flag names are reserved.
RESERVED_NAMES.update(
    *(model.model_fields for model in (Sources, TrainOptions, GradientOptions, WindowOptions)),
    ["help", "version"],
)

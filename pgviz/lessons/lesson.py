"""Parse and validate a lesson: a list of cards, grouped into chapters. Most cards configure a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from pgviz.lessons.claims import LAB_MEASURES, RUN_GROUP_MEASURES, RUN_MEASURES, Claim
from pgviz.lessons.images import check_image
from pgviz.lessons.includes import (
    PLAIN_KEYS,
    PLAIN_SCREENS,
    Table,
    format_unknown_id,
    resolve_include,
)
from pgviz.lessons.markup import (
    Term,
    check_inline_escapes,
    check_tex_escapes,
    find_inline_terms,
    parse_term,
    to_plain_text,
)
from pgviz.lessons.presets import apply_preset
from pgviz.lessons.tables import prefix_errors, read_toml
from pgviz.runs import changes
from pgviz.runs.changes import Change, describe_ineffective_settings
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import expand_home_directory, get_asset_path
from pgviz.utils.validation import ValidatedModel, format_unknown_name, normalize_choice
from pgviz.worlds.defaults import get_method_switch_values, make_settings

MAX_CARDS = 200
PanelMode = Literal["clip", "ratios", "policy", "critic", "group", "scores", "learned", "network"]
"""The type of panel drawn in the "world" region."""
MAX_SOURCE_LENGTH = 10_000
PANELS = {
    "main": (
        "stage",
        "returns",
        "signs",
        "probabilities",
        "world",
        "curve",
        "strip",
        "hill",
        "gallery",
    ),
    "formula": ("formula", "probabilities", "world", "curve"),
    "lab": ("histogram", "figures", "bias", "spread", "estimates", "lambda", "cosines"),
    "swarm": ("hill", "curves"),
    "race": (),
    "plain": (),
    "chapters": (),
}

StringList = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


def _limit_displayed_length(max_length: int) -> AfterValidator:
    """Return a validator for text with inline maths, in which a TeX command counts as one symbol."""

    def check_text(text: str) -> str:
        if (length := len(to_plain_text(text))) > max_length:
            raise ValueError(f"Expected at most {max_length} characters, got {length}.")
        return text

    return AfterValidator(check_text)


def _normalize_id(text: str) -> str:
    if (card_id := normalize_choice(text)).isdecimal():
        raise ValueError("An id must not be a number, because --card also accepts card numbers.")
    return card_id


CardId = Annotated[str, Field(max_length=60), AfterValidator(_normalize_id)]
SourceText = Annotated[str, Field(max_length=MAX_SOURCE_LENGTH)]
BodyText = Annotated[SourceText, _limit_displayed_length(400)]


class CardSpec(ValidatedModel):
    """The schema of a [[card]] table. docs/lessons.md documents each key."""

    field_kind: ClassVar[str] = "key"
    id: CardId = ""
    include: CardId = ""
    chapter: str = Field("", max_length=40)
    title: Annotated[SourceText, _limit_displayed_length(80)] = ""
    text: BodyText = Field(min_length=1, description="Expected the card's body text.")
    ask: BodyText = ""
    notes: SourceText = ""
    image: str = Field("", max_length=1000)
    preset: str | None = None
    settings: dict[str, Any] = Field({})
    changes: str = ""
    after: int = Field(0, ge=0, le=10_000)
    screen: Literal["main", "formula", "lab", "swarm", "race", "plain", "chapters"] = "main"
    compare: dict[str, Any] = Field({})
    focus: StringList = Field([])
    panel: PanelMode = "ratios"
    caption: Literal["full", "plain"] = "full"
    speed: Literal["slow", "normal", "turbo"] = "normal"
    maths: list[StringList] = Field([], max_length=4)
    claims: StringList = Field([])
    claims_after: int = Field(300, ge=1, le=10_000)

    @property
    def texts(self) -> dict[str, str]:
        """The values that may contain inline maths, by key."""
        return {"title": self.title, "ask": self.ask, "text": self.text, "notes": self.notes}


@dataclass(frozen=True, eq=False)
class Card:
    """A validated card, with its settings, changes and claims parsed."""

    spec: CardSpec
    settings: Settings
    changes: tuple[Change, ...]
    compare: dict[str, Any]
    focus: tuple[str, ...]
    maths: tuple[tuple[Term, ...], ...]
    """The lines of display equations."""
    claims: tuple[Claim, ...]
    image_path: Path | None

    @property
    def name(self) -> str:
        """The card's id, or else the id of the card that it includes."""
        return self.spec.id or self.spec.include

    @property
    def is_plain(self) -> bool:
        """Whether the card has only text and equations, and no run."""
        return self.spec.screen in PLAIN_SCREENS

    @property
    def label(self) -> str:
        """The title, or else the text, as one line of plain text."""
        return " ".join(to_plain_text(self.spec.title or self.spec.text).split())

    @property
    def inline_terms(self) -> list[Term]:
        return [term for text in self.spec.texts.values() for term in find_inline_terms(text)]

    def create_run(self) -> Run:
        return Run(self.settings, self.changes)

    @property
    def unused_setting_warnings(self) -> list[str]:
        """A warning for each setting or change on the card that has no effect."""
        run_changes = self.create_run().changes
        compared_changes = [Change(1, *item) for item in self.compare.items()]
        explicit_names = [*self.spec.settings, *self.spec.compare]
        warnings = describe_ineffective_settings(
            self.settings, [*run_changes, *compared_changes], explicit_names, run_changes
        )
        if self.spec.screen in ("lab", "swarm") and any(
            change.update > self.spec.after for change in run_changes
        ):
            warnings.append(
                f"The {self.spec.screen} screen ignores changes after update {self.spec.after}."
            )
        return warnings


class Chapter(NamedTuple):
    """A named range of consecutive cards."""

    name: str
    """The chapter's title, or "" for the cards before the first named chapter."""
    card_indices: range
    """The indices of the chapter's cards in the lesson."""


def group_chapters(cards: Sequence[Card]) -> tuple[Chapter, ...]:
    """Group `cards` into chapters. Each change of `spec.chapter` starts a new chapter."""
    chapters: list[Chapter] = []
    for index, card in enumerate(cards):
        name = " ".join(card.spec.chapter.split())
        if chapters and name.casefold() in ("", chapters[-1].name.casefold()):
            chapters[-1] = chapters[-1]._replace(
                card_indices=range(chapters[-1].card_indices.start, index + 1)
            )
        else:
            chapters.append(Chapter(name, range(index, index + 1)))
    return tuple(chapters)


def read_lesson(
    path: Path, seed: int | None = None, trusted_names: Sequence[str] = ()
) -> tuple[Card, ...]:
    """Return the cards in `path`. `seed` overrides their seeds, and only `trusted_names` may be imported."""
    read_built_in_tables = cache(lambda: _read_card_tables(get_asset_path("tour.toml")))
    ids: list[str] = []

    def build_lesson_card(table: Table) -> Card:
        if "include" in table:
            table = resolve_include(table, read_built_in_tables())
        elif "image" in table and table.keys() <= PLAIN_KEYS:
            table = {"screen": "plain"} | table
        spec = CardSpec.from_values(table)
        if spec.id and spec.id in ids:
            raise BadInputError(
                f"Duplicate id {spec.id!r}: card {ids.index(spec.id) + 1} has it too."
            )
        ids.append(spec.id)
        return build_card(spec, seed, trusted_names, path.parent)

    return read_cards(path, build_lesson_card)


def find_card_index(cards: Sequence[Card], number_or_id: str) -> int:
    """Return the index of the card with the 1-based number or the id `number_or_id`."""
    name = normalize_choice(number_or_id)
    if name.removeprefix("-").isdecimal():
        if not 1 <= int(name) <= len(cards):
            raise BadInputError(
                f"Expected at least 1 and at most {len(cards)}, the number of cards in this lesson, "
                f"got {name}."
            )
        return int(name) - 1
    for names in ([card.spec.id for card in cards], [card.name for card in cards]):
        if name and name in names:
            return names.index(name)
    raise BadInputError(format_unknown_id(name, filter(None, names)))


def read_cards[T](path: Path, build: Callable[[Table], T]) -> tuple[T, ...]:
    """Return `build(table)` for each [[card]] table in `path`. Errors include the card's number."""
    cards = []
    for card_number, card in enumerate(_read_card_tables(path), 1):
        with prefix_errors(format_card_location(path, card_number, card.get("title", ""))):
            cards.append(build(card))
    return tuple(cards)


def _read_card_tables(path: Path) -> list[Table]:
    table = read_toml(path)
    with prefix_errors(path):
        if unknown_keys := sorted(table.keys() - {"card"}):
            raise BadInputError(format_unknown_name("section", unknown_keys[0], ["card"]))
        tables = table.get("card")
        tables = tables if isinstance(tables, list) else []
        if not (0 < len(tables) <= MAX_CARDS and all(isinstance(t, dict) for t in tables)):
            raise BadInputError(
                f"A lesson requires 1 to {MAX_CARDS} cards, each a [[card]] table, "
                f"got {len(tables)} entries."
            )
    return tables


def format_card_location(path: Path | str, card_number: int, title: object) -> str:
    label = " ".join(to_plain_text(str(title)[:200]).split())
    return f"{path}, card {card_number}" + (f" ({label:.40})" if label else "")


def build_card(
    spec: CardSpec, seed: int | None, trusted_names: Sequence[str], directory: Path = Path()
) -> Card:
    """Validate `spec` and return a `Card`. `seed` overrides the card's seed, and only
    `trusted_names` may be imported. `spec.image` is relative to `directory`.
    """
    invalid_keys = sorted(spec.model_fields_set - PLAIN_KEYS)
    if spec.screen in PLAIN_SCREENS and invalid_keys:
        raise BadInputError(
            f"{invalid_keys[0].replace('_', '-')} requires a run, "
            f'and is not supported with screen = "{spec.screen}".'
        )
    values = apply_preset(spec.preset, spec.settings) | ({} if seed is None else {"seed": seed})
    settings = make_settings(changes.check_settings_trusted(values, trusted_names))
    screen = spec.screen
    card_changes = changes.check_changes_trusted(changes.parse_changes(spec.changes), trusted_names)
    if spec.compare and screen in ("main", "formula"):
        raise BadInputError(f'compare requires screen = "lab", "swarm" or "race", got "{screen}".')
    if screen in ("swarm", "race") and spec.after:
        raise BadInputError(
            f'after = {spec.after} is not supported with screen = "{screen}", which uses the initial policy.'
        )

    compare = changes.check_settings_trusted(spec.compare, trusted_names)
    if "method" in compare:
        compare = get_method_switch_values(settings, str(compare["method"])) | compare
    with prefix_errors("compare"):
        initial_changes = [Change(0, *item) for item in compare.items()]
        compare = changes.collect_change_values(changes.validate_changes(settings, initial_changes))
    focus = tuple(dict.fromkeys(name.strip().lower() for name in spec.focus))
    if unknown_panels := sorted(set(focus) - set(PANELS[screen])):
        panel_names = PANELS[screen] or ["none"]
        raise BadInputError(
            format_unknown_name(f"{screen}-screen panel", unknown_panels[0], panel_names)
        )
    measures = {"lab": LAB_MEASURES, "swarm": RUN_GROUP_MEASURES}.get(screen, RUN_MEASURES)
    claims = tuple(Claim.from_text(text, measures) for text in spec.claims)
    for key, text in spec.texts.items():
        with prefix_errors(key):
            check_inline_escapes(text)
    with prefix_errors("maths"):
        maths = tuple(
            tuple(parse_term(check_tex_escapes(tex)) for tex in line) for line in spec.maths
        )
    image_path = None
    if spec.image:
        if screen in ("race", "chapters"):
            raise BadInputError(f'image is not supported with screen = "{screen}".')
        image_path = directory / expand_home_directory(Path(spec.image.strip().replace("\\", "/")))
        check_image(image_path)
        focus = (focus or PANELS[screen])[:1]  # the image replaces the other panels
    card = Card(spec, settings, tuple(card_changes), compare, focus, maths, claims, image_path)
    card.create_run()  # validate the changes at load time, not during the lesson
    return card

"""Build click options from the fields of settings and option models."""

from pathlib import Path
from typing import Any, get_args

import click
from pydantic.fields import FieldInfo

from pgviz.api.options import Metavar
from pgviz.settings import Trait, select_settings
from pgviz.settings.declarations import METHOD_KNOBS
from pgviz.utils.validation import ValidatedModel, describe_valid_values, format_flag, get_choices


class SettingsCommand(click.Command):
    """A command that also has a flag for each hyperparameter that a method declares."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        # A hyperparameter may have the name of a command's flag, such as `evaluate --episodes`.
        existing_names = {param.name for param in self.params}
        method_options = [
            click.Option([format_flag(name)], help=hyperparameter.about)
            for name, hyperparameter in METHOD_KNOBS.items()
            if name not in existing_names
        ]
        return [*super().get_params(ctx), *method_options]


class SettingsGroup(SettingsCommand, click.Group):
    pass


def make_options(*models: type[ValidatedModel]) -> list[click.Parameter]:
    """Return a click option for each field of `models`. Values remain strings until model validation."""
    return [_make_option(*field) for model in models for field in model.model_fields.items()]


def _make_option(name: str, field: FieldInfo) -> click.Option:
    if field.annotation is bool:
        declaration = f"{format_flag(name)}/{format_flag(f'no_{name}')}"
        return click.Option([declaration], default=None, help=field.description)
    valid_values = describe_valid_values(field)
    range_text = f" [{valid_values}]" if valid_values and not get_choices(field) else ""
    repeat_arguments: dict[str, Any] = (
        {"multiple": True, "callback": _join_values}
        if name in select_settings(Trait.KEYWORD_ARGUMENTS)
        else {}
    )
    help_text = f"{field.description}{range_text}"
    return click.Option(
        [format_flag(name)], metavar=_get_metavar(field), help=help_text, **repeat_arguments
    )


def _get_metavar(field: FieldInfo) -> str:
    for item in field.metadata:
        if isinstance(item, Metavar):
            return item.text
    if get_choices(field):
        return "|".join(get_choices(field))
    if _is_path_type(field.annotation):
        return "FILE"
    return "N" if describe_valid_values(field) else "TEXT"


def _is_path_type(annotation: object) -> bool:
    return annotation is Path or any(map(_is_path_type, get_args(annotation)))


def _join_values(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> str | None:
    return ",".join(values) or None

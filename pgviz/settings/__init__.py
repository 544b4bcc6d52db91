"""The settings of a run, their parsers, and the metadata that methods declare."""

from pgviz.settings.fields import get_metadata, select_settings
from pgviz.settings.metadata import Trait
from pgviz.settings.model import Settings

__all__ = ["Settings", "Trait", "get_metadata", "select_settings"]

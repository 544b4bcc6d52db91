"""User-authored TOML files: settings, presets, lessons and challenge levels."""

"""One module or package per screen. Screens do not import each other: see `App.SCREENS`."""

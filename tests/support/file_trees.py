"""Write and read whole directory trees."""


def write_tree(directory, text_by_name):
    for name, text in text_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


def read_tree(directory):
    """Return the bytes of each file, or False for a subdirectory, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
    }

"""Which release of windvane this is."""


def version() -> str:
    from importlib import metadata  # slow to import, and seldom needed

    try:
        return metadata.version("windvane")
    except metadata.PackageNotFoundError:
        return "(not installed)"

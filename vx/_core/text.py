"""Text from a file, made fit for a message."""


def printable(text: str | bytes) -> str:
    """Spell out the characters that a terminal would obey. Protobuf gives bytes for bad UTF-8."""
    if isinstance(text, bytes):
        return repr(text)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)

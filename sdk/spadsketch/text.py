"""Text from a board or a file, made safe to show."""


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that it cannot drive a terminal. Newlines stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text.replace("\r\n", "\n"))

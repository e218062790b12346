"""Taking a git patch apart."""


def split_patch(patch: bytes) -> list[bytes]:
    """Return one piece for each file."""
    header = b"diff --git "
    if not patch:
        return []
    first, *others = patch.removesuffix(b"\n").split(b"\n" + header)
    return [first + b"\n", *(header + piece + b"\n" for piece in others)]


def file_of(piece: bytes) -> str:
    """Return the name of a piece's file, fit to be printed."""
    return piece.partition(b"\n")[0].rpartition(b" b/")[2].decode(errors="replace") or "A file"

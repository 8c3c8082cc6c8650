"""Zips that are the same byte for byte whenever their files are."""

import io
import stat
import zipfile

UNIX = 3


def zip_bytes(files: dict[str, bytes]) -> bytes:
    """Scripts, known by their `#!`, are executable. Every date is the earliest that a zip holds."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system = UNIX
            mode = 0o755 if content.startswith(b"#!") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()

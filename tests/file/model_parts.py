"""Takes a model file apart and puts it together, in any format version, as `docs/file-format.md` says."""

import json
import zlib

from quickwood import _core


def varint(value):
    groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def with_checksum(data):
    return bytes(data) + zlib.crc32(data).to_bytes(4, "little")


def pack(version, sections):
    sizes = [varint(len(sections)), *(varint(len(section)) for section in sections)]
    return with_checksum(b"".join([b"\x89QWMOD\r\n", version.to_bytes(4, "little"), *sizes, *sections]))


def unpack(data):
    """The version and the sections."""
    return _core.read_file(data)


def with_change(data, path, value):
    """A file whose description has another value at the end of a path of keys."""
    version, (text, *sections) = unpack(data)
    part = description = json.loads(text)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    return pack(version, [json.dumps(description).encode(), *sections])

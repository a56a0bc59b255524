"""Rewrites a trail's state entries, from docs/format.md alone, to see what replay makes of it."""

import ctypes
import struct

PREAMBLE_SIZE = 16
HEADER = struct.Struct("<4sHHIIIIQQQQQ")
CHUNK_INDEX, CHUNK_STATE = 7, 10
FLAG_ZSTD = 1
IMAGE, RETURN, OBSERVED, WRITE = 1, 7, 8, 12

XXHASH = ctypes.CDLL("libxxhash.so.0")
XXHASH.XXH3_64bits.restype = ctypes.c_uint64
ZSTD = ctypes.CDLL("libzstd.so.1")


def checksum(data):
    return XXHASH.XXH3_64bits(data, ctypes.c_size_t(len(data)))


def expand(data, size):
    out = ctypes.create_string_buffer(size)
    ZSTD.ZSTD_decompress(out, ctypes.c_size_t(size), data, ctypes.c_size_t(len(data)))
    return out.raw


def get_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + varint(value >> 7)


class Entry:
    def __init__(self, index, body):
        self.index, self.kind, self.fields, at = index, body[0], [], 2
        for _ in range(body[1]):
            value, at = get_varint(body, at)
            self.fields.append(value)
        self.data = bytearray(body[at:])

    def body(self):
        return bytes([self.kind, len(self.fields)]) + b"".join(map(varint, self.fields)) + self.data


def rewrite_payload(payload, change):
    out, at, index = b"", 0, 0
    while at < len(payload):
        step, at = get_varint(payload, at)
        size, at = get_varint(payload, at)
        index += step
        entry = Entry(index, payload[at:at + size])
        at += size
        change(entry)
        out += varint(step) + varint(len(entry.body())) + entry.body()
    return out


def rewrite(path, change):
    """Calls `change` on each entry. The checksums are put right, and the index is left off."""
    data = path.read_bytes()
    out, at = data[:PREAMBLE_SIZE], PREAMBLE_SIZE
    while (fields := list(HEADER.unpack_from(data, at)))[1] != CHUNK_INDEX:
        payload = data[at + HEADER.size + 8:][:fields[3]]
        at += HEADER.size + 8 + len(payload)
        if fields[1] == CHUNK_STATE:
            raw = expand(payload, fields[4]) if fields[2] & FLAG_ZSTD else payload
            payload = rewrite_payload(raw, change)
            fields[2:5] = fields[2] & ~FLAG_ZSTD, len(payload), len(payload)
        header = HEADER.pack(*fields[:-1], checksum(payload))
        out += header + struct.pack("<Q", checksum(header)) + payload
    path.write_bytes(out)

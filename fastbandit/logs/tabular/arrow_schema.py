"""Finds a Parquet file's durations, which only the Arrow schema in its metadata tells from
integers. DuckDB does not read that schema, and pyarrow is not required."""

import base64
import struct

# Places in the tables of Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_NAME, _FIELD_TYPE = 2, 1, 0, 2
_DURATION = 18


def duration_columns(encoded: bytes) -> frozenset[str]:
    """From the value of the key `ARROW:schema`: a flatbuffer behind its length, in base64."""
    data = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]

    def read(form: str, at: int) -> int:
        return int(struct.unpack_from(form, data, at)[0])

    def follow(at: int) -> int:
        return at + read("<I", at)

    def member(table: int, place: int) -> int:
        return table + read("<H", table - read("<i", table) + 4 + 2 * place)

    fields = follow(member(follow(member(follow(0), _MESSAGE_HEADER)), _SCHEMA_FIELDS))
    names = set()
    for at in range(read("<I", fields)):
        field = follow(fields + 4 + 4 * at)
        if read("B", member(field, _FIELD_TYPE)) == _DURATION:
            name = follow(member(field, _FIELD_NAME))
            names.add(data[name + 4 : name + 4 + read("<I", name)].decode())
    return frozenset(names)

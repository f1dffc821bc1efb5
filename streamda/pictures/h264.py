"""Noticing that frames of an H.264 stream were lost, which FFmpeg hides by repeating an old one.

The fields are those of ITU-T H.264, sections 7.3.2.1.1 and 7.3.3.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

_SLICE, _KEY_SLICE, _SEQUENCE = 1, 5, 7  # types of NAL units
_PLAIN_PROFILES = (66, 77, 88)  # Baseline, Main and Extended, which have no chroma format
_HEADER_BYTES = 600  # enough for a sequence header with all its scaling lists


class _Bits:
    def __init__(self, content: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in content.replace(b"\0\0\3", b"\0\0"))

    def fixed(self, count: int) -> int:
        value, self._bits = int(self._bits[:count], 2), self._bits[count:]
        return value

    def golomb(self) -> int:
        return self.fixed(2 * self._bits.index("1") + 1) - 1


class FrameNumbers:
    """Follows `frame_num`, which rises by one after each frame that others may refer to."""

    def __init__(self, extradata: bytes) -> None:
        self._width = 0  # of the number, in bits, once a sequence header has given it
        self._last: int | None = None
        # MP4 and FLV put its length before each unit, and others put a start code.
        self._length_bytes = (extradata[4] & 3) + 1 if extradata[:1] == b"\1" else 0
        self.has_gap(b"\0\0\1" + extradata[8:] if self._length_bytes else extradata, in_band=False)

    def has_gap(self, packet: bytes, in_band: bool = True) -> bool:
        """Whether a frame is missing between the last packet and this one."""
        with suppress(ValueError, IndexError):  # The decoder reports headers that make no sense.
            for unit in _units(packet, self._length_bytes if in_band else 0):
                kind = unit[0] & 31
                if kind == _SEQUENCE:
                    self._width = _number_width(_Bits(unit[1:]))
                elif kind in (_SLICE, _KEY_SLICE) and self._width:
                    bits = _Bits(unit[1:16])
                    for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
                        bits.golomb()
                    number, last = bits.fixed(self._width), self._last
                    if unit[0] & 0x60:  # Other frames may refer to this one.
                        self._last = number
                    if kind == _SLICE and last is not None:
                        return (number - last) % (1 << self._width) > 1
                    break
        return False

    def restart(self) -> None:
        self._last = None


def _units(packet: bytes, length_bytes: int) -> Iterator[bytes]:
    """Yield the start of each NAL unit."""
    if not length_bytes:
        yield from (
            packet[m.end() : m.end() + _HEADER_BYTES] for m in re.finditer(b"\0\0\1", packet)
        )
        return
    end = 0
    while (start := end + length_bytes) < len(packet):
        yield packet[start : start + _HEADER_BYTES]
        end = start + int.from_bytes(packet[end:start])


def _number_width(bits: _Bits) -> int:
    profile = bits.fixed(24) >> 16
    bits.golomb()  # seq_parameter_set_id
    if profile not in _PLAIN_PROFILES:
        is_444 = bits.golomb() == 3
        if is_444 and bits.fixed(1):  # Separate colour planes move the number, so it goes unread.
            return 0
        bits.golomb(), bits.golomb(), bits.fixed(1)  # bit depths, and the transform's bypass
        for index in range((12 if is_444 else 8) * bits.fixed(1)):  # scaling lists
            scale = 8
            for _ in range((16 if index < 6 else 64) * bits.fixed(1)):
                code = bits.golomb()
                scale += (code + 1) // 2 if code % 2 else -code // 2
                if not scale % 256:
                    break
    return bits.golomb() + 4

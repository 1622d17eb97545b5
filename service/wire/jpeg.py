"""Walks a JPEG's segments before it is decoded, to bound the decoder's work and to see whether the file is whole."""

import re
from collections import Counter
from dataclasses import dataclass, field

END = b"\xff\xd9"
FILLED_END = b"".join(bytes(range(37, 255, 7)) + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8)) + END
"""Another ending, with junk and restart markers before it. Only a picture that still lacks data decodes differently."""

_START, _END, _SCAN, _FIRST_METADATA = 0xD8, 0xD9, 0xDA, 0xE0
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = (0xC2, 0xC6, 0xCA, 0xCE)
# JFIF, EXIF or XMP, and Adobe's: these say what the colours mean and which way is up.
_USED_METADATA = (0xE0, 0xE1, 0xEE)
_MOST_METADATA_SEGMENTS = 8
_MOST_SEGMENTS = 2048
# Each scan costs a pass over the whole picture, however short it is. Encoders write about ten.
_MOST_SCANS = 64
_COEFFICIENTS = 64
_UNSEEN = 16  # More bits than any coefficient has.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_SEARCHED_AT_ONCE = 256 << 10  # A search holds the GIL.


@dataclass
class Jpeg:
    pieces: list[memoryview] = field(default_factory=list)
    """What the decoder needs of the file."""
    channels: int = 0
    has_end: bool = False
    has_several_scans: bool = False
    """Whether the decoder must hold every coefficient until the last scan."""


def walk_jpeg(file: memoryview) -> Jpeg:
    """Raises ValueError for a file that is cut short, or that would only waste the decoder's time."""
    jpeg, progress = Jpeg([file[:2]]), _Progress()
    at, metadata_segments = 2, Counter[int]()
    for _ in range(_MOST_SEGMENTS):
        at = _next_marker(file, at)
        marker, length = _segment_at(file, at)
        if marker == _END:
            jpeg.pieces.append(file[at : at + 2])
            jpeg.has_end = True
            return jpeg
        if not length:
            if not progress.is_complete:
                raise ValueError("it ends before its last scan")
            return jpeg
        end, payload = at + 2 + length, file[at + 4 : at + 2 + length]
        if marker in _FRAMES:
            progress.start_frame(payload, marker in _PROGRESSIVE_FRAMES)
            jpeg.channels = payload[5]
        elif marker == _SCAN:
            progress.add_scan(payload)
            jpeg.has_several_scans |= not progress.is_complete
            if not jpeg.has_several_scans and file[-2:] == END:  # As in most files. The decoder finds the scan's end.
                jpeg.pieces.append(file[at:])
                jpeg.has_end = True
                return jpeg
            end = _next_marker(file, end)
        if marker in _USED_METADATA and metadata_segments[marker] < _MOST_METADATA_SEGMENTS:
            metadata_segments[marker] += 1
            jpeg.pieces.append(file[at:end])
        elif marker < _FIRST_METADATA:
            jpeg.pieces.append(file[at:end])
        at = end
    raise ValueError(f"it has more than {_MOST_SEGMENTS:,} segments")


def _next_marker(file: memoryview, start: int) -> int:
    """Where it is, or else where the file ends, less the first half of a marker."""
    for at in range(start, len(file), _SEARCHED_AT_ONCE):
        if found := _MARKER.search(file, at, at + _SEARCHED_AT_ONCE + 1):
            return found.start()
    return max(start, len(file) - 1) if file[-1] == 0xFF else len(file)


def _segment_at(file: memoryview, at: int) -> tuple[int, int]:
    """Its marker and length. The length is 0 if no whole segment is there."""
    marker = file[at + 1] if at + 1 < len(file) else 0
    length = int.from_bytes(file[at + 2 : at + 4])
    is_whole = marker >= 0xC0 and marker != _START and 2 <= length <= len(file) - at - 2
    return marker, length if is_whole else 0


class _Progress:
    """For each coefficient of each component, how many of its low bits the scans have yet to give."""

    def __init__(self) -> None:
        self._missing_bits: dict[int, list[int]] = {}
        self._is_progressive = False
        self._scans = 0

    @property
    def is_complete(self) -> bool:
        return self._scans > 0 and not any(any(bits) for bits in self._missing_bits.values())

    def start_frame(self, header: memoryview, is_progressive: bool) -> None:
        if self._missing_bits:
            raise ValueError("it has two frames")
        self._missing_bits = {component: [_UNSEEN] * _COEFFICIENTS for component in header[6::3]}
        self._is_progressive = is_progressive

    def add_scan(self, header: memoryview) -> None:
        self._scans += 1
        if self._scans > _MOST_SCANS:
            raise ValueError(f"it has more than {_MOST_SCANS} scans")
        band, low_bit = slice(0, _COEFFICIENTS), 0
        if self._is_progressive:
            band, low_bit = slice(header[-3], header[-2] + 1), header[-1] & 15
        components = [self._missing_bits.get(component, []) for component in header[1:-3:2]]
        if not any(bits > low_bit for component in components for bits in component[band]):
            raise ValueError(f"its scan {self._scans} adds nothing to those before it")
        for component in components:
            component[band] = [bits if bits < low_bit else low_bit for bits in component[band]]

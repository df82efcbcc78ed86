"""A Bloom filter of a session's terms. It tells, without reading them, that a term is not among them."""

from collections.abc import Collection, Iterable
from zlib import crc32

_SMALLEST = 128  # bytes, like every size a power of two
_FULLEST = 0.25  # of its bits. It then lets one absent term in 64 through
_BITS_A_TERM = 12  # at least, in a new one
_SPREAD = 0x9E3779B97F4A7C15  # makes three bit numbers of one checksum


def sieve_of(terms: Collection[bytes]) -> bytes:
    size = max(_SMALLEST, 1 << (len(terms) * _BITS_A_TERM // 8).bit_length())
    return with_terms(bytes(size), terms)


def with_terms(sieve: bytes, terms: Iterable[bytes]) -> bytes:
    bits, last = bytearray(sieve), len(sieve) - 1
    for term in terms:
        for mark in marks_of(term):
            bits[mark >> 3 & last] |= 1 << (mark & 7)
    return bytes(bits)


def is_full(sieve: bytes) -> bool:
    return int.from_bytes(sieve).bit_count() > _FULLEST * 8 * len(sieve)


def marks_of(term: bytes) -> tuple[int, int, int]:
    """The bits that stand for it, before they are wrapped to a sieve's size."""
    spread = (checksum := crc32(term)) * _SPREAD
    return checksum, spread >> 24 & 0xFFFFF, spread >> 44 & 0xFFFFF


def has_marks(sieve: bytes, marks: Iterable[int]) -> bool:
    last = len(sieve) - 1
    for mark in marks:  # noqa: SIM110 (run for every session, and `all` takes three times as long)
        if not sieve[mark >> 3 & last] >> (mark & 7) & 1:
            return False
    return True

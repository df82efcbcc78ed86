"""Hard limits on input, well above real use. Past one, the input is refused."""

MIB = 1 << 20

MAX_FILE_BYTES = 1024 * MIB
MAX_DECOMPRESSED_BYTES = 1024 * MIB
MAX_EVENT_BYTES = 64 * MIB
MAX_NESTING = 200
MAX_QUERY_CHARS = 10_000


def past(limit: int) -> str:
    """How a refusal words a limit in bytes."""
    return f"larger than the limit of {limit / MIB:g} MiB"


SEQ_LIMIT = 1 << 31  # above every seq

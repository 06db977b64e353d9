"""LZ4 blocks, strictly as their specification has them."""


def sequences(block):
    """Gives each sequence's literals, where its match's distance is stored, and that's length."""
    at = 0

    def length(start):
        nonlocal at
        more = start == 15
        while more:
            start, more, at = start + block[at], block[at] == 255, at + 1
        return start

    while at < len(block):
        token, at = block[at], at + 1
        count = length(token >> 4)
        literals, at = block[at : at + count], at + count
        if at >= len(block):
            yield literals, None, 0
            return
        distance_at, at = at, at + 2
        yield literals, distance_at, length(token & 15) + 4


def unpack(block):
    output = bytearray()
    for literals, distance_at, length in sequences(block):
        output += literals
        if length:
            distance = int.from_bytes(block[distance_at : distance_at + 2], "little")
            if not 0 < distance <= len(output):
                raise ValueError("a match copies bytes that were never written")
            output += (output[-distance:][:length] * (length // distance + 1))[:length]
    return bytes(output)


def pack(content):
    full, rest = divmod(len(content) - 15, 255)
    return b"\xf0" + b"\xff" * full + bytes([rest]) + content

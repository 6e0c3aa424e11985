"""Quick changes that know nothing of a file's records."""

import re
from random import Random

_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)
_EDGES = [
    (1 << bits) + step for bits in (0, 7, 8, 15, 16, 24, 26, 28, 31, 32, 63, 64) for step in (-1, 0)
]
_ODD_TEXT = (b"", b"\0", b"\xff", "²".encode(), b"-1", b"9" * 5000, b"(" * 999, b"*" * 99, b"\r\n")


def change_word(data: bytes, random: Random) -> bytes:
    """Give a field-sized word an extreme or nearby value. Padding is seldom chosen."""
    size, order = random.choice([1, 2, 4, 4, 8]), random.choice(["little"] * 4 + ["big"])
    places = [random.randrange(len(data)) // size * size for _ in range(16)]
    at = next((at for at in places if any(data[max(at - 8, 0) : at + 8])), places[0])
    old = int.from_bytes(data[at : at + size], order)
    nearby = [old + random.randint(-9, 9), old ^ 1 << random.randrange(8 * size), len(data)]
    new = random.choice(random.choice([_EDGES, nearby])) % (1 << 8 * size)
    return data[:at] + new.to_bytes(size, order) + data[at + size :]


def change_token(data: bytes, random: Random) -> bytes:
    tokens = _TOKEN.findall(data)
    at, number = random.randrange(len(tokens)), random.choice(_EDGES)
    if random.random() < 0.5:
        numbers = [index for index, token in enumerate(tokens) if token[:1].isdigit()]
        tokens[random.choice(numbers or [at])] = random.choice([b"%d", b"%#x"]) % number
    else:
        run = b"".join(tokens[at : at + random.randint(1, 12)])
        tokens[at] = random.choice(
            [*random.choices(tokens, k=2), random.choice(_ODD_TEXT), run * 2]
        )
    return b"".join(tokens)


def change_text(data: bytes, random: Random) -> bytes:
    """The first byte, which picks the reader, stays."""
    reader, text = data[:1], data[1:]
    for _ in range(random.randint(1, 3)):
        text = (change_word if b"\0\0" in text else change_token)(text or b" ", random)
    return reader + (_with_checksums(text) if random.random() < 0.9 else text)


def _with_checksums(text: bytes) -> bytes:
    """Intel HEX and S-records are refused at once without them."""

    def mended(line: re.Match[bytes]) -> bytes:
        total = sum(bytes.fromhex(line[2].decode())) + (line[1] != b":")
        return line[1] + line[2] + b"%02X" % (-total % 256)

    return re.sub(rb"(?m)^(:|S\d)((?:[0-9A-F]{2})+)[0-9A-F]{2}(?=\r?$)", mended, text)

"""Changes that know nothing of a format. Like all others, each takes a module and gives one."""


def flip_bit(module, random):
    changed = bytearray(module)
    changed[random.randrange(len(module))] ^= 1 << random.randrange(8)
    return changed


def splice(module, random):
    at, size = random.randrange(len(module)), random.choice([1, 1, 2, 4, 8, 16, 64])
    piece = random.choice([random.randbytes(size), module[random.randrange(len(module)) :][:size]])
    put, taken = random.choice([(piece, size), (piece, size), (piece, 0), (b"", size)])
    return module[:at] + put + module[at + taken :]


def change_field(record, random, others=()):
    """Sets a field to a value near its own, at an edge, or found in `others`."""
    name = random.choice(record.fields)
    old = getattr(record, name)
    values = [0, -1, old + 1, old - 1, old + 8, old * 2, old ^ 1 << random.randrange(32)]
    values += [random.randrange(48)] * 2
    if others:
        values += [getattr(random.choice(others), name)] * 4
    record[name] = random.choice(values)

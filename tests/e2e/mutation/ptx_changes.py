"""Changes to PTX, aimed at where a comment, a string or a line directive ends."""

import re

from . import byte_changes, names

TOKEN = re.compile(rb"[\w$%.]+|\S")
CODE = [b"trap;", b"exit;", b"membar.gl;", b".global .u32 extra = 7;"]
MARKS = [b"//", b"/*", b"*/", b"/*/", b'"', b'\\"', b"\\", b"\\\n", b"??/\n", b"'", b"#", b";"]
MARKS += [b"\n", b"\r", b"\r\n", b"\f", b"\v", b"\0", b"\x1a", b"\x85", b"\xff", b"{", b"}", b" "]
MARKS += [b"\n#if 0\n", b"\n#line 5\n", b",", b"@", b" " * 5000]


def marks(random, most=2):
    return b"".join(random.choices(MARKS, k=random.randint(0, most)))


def insert_line(module, line, random):
    at = random.choice([match.end() for match in re.finditer(rb"[;}]\n", module)])
    return module[:at] + line + b"\n" + module[at:]


def stray_marks(module, random):
    at = random.randrange(len(module))
    return module[:at] + random.choice(MARKS) + marks(random, 1) + module[at:]


def code_in_comments(module, random):
    start, end = random.choice([(b"//", b""), (b"/*", b"*/"), (b"/*", b"*/ /* */")])
    line = start + marks(random) + random.choice(CODE) + marks(random) + end
    return insert_line(module, line, random)


def comment_marks_in_strings(module, random):
    """Code between two strings, which a careless reader takes for the ends of one comment."""
    opening, closing = random.choice([(b"/*", b"*/"), (b"//", b""), (marks(random), marks(random))])
    between = random.choice([b" ", b"\n"])
    if random.random() < 0.5 and (files := list(re.finditer(rb'\.file\s+\d+ "', module))):
        at = random.choice(files).end()
        return module[:at] + opening + random.choice([b"", *CODE]) + closing + module[at:]
    first, second = random.choice(
        [(b'.pragma "%s";', b'.pragma "%s";'), (b'.file 91 "%s"', b'.file 92 "%s"')]
    )
    parts = [first % opening, random.choice([b"", *CODE]), second % closing]
    if first.startswith(b".file"):
        return module + between.join(parts) + b"\n"
    return insert_line(module, between.join(parts), random)


def code_in_line_directives(module, random):
    directives = [
        b".loc 1 2 3",
        b".loc 1 2 3, function_name $L__x, inlined_at 1 2 3",
        b'.file 9 "a"',
    ]
    line = random.choice(directives) + marks(random) + random.choice([b"", *CODE])
    return insert_line(module, line, random)


def code_in_debug_sections(module, random):
    used = random.choice(re.findall(rb"[A-Za-z_$][\w$]+", module))
    lines = [b".b8 1,2", b".b64 " + used, used + b":", b"fresh:", b"}", b"{", marks(random), *CODE]
    body = b"\n".join(random.choices(lines, k=random.randint(1, 3)))
    name = random.choice([b".debug_str", b".debug_info", b".debug_x", b".text", b".nv.constant0"])
    section = b".section %s\n{\n%s\n}" % (name, body)
    return random.choice([module + section + b"\n", insert_line(module, section, random)])


def tokens(module, random):
    old, new = [TOKEN.search(module, random.randrange(len(module.rstrip()))) for _ in range(2)]
    return module[: old.start()] + random.choice([new[0], b""]) + module[old.end() :]


def lines(module, random):
    all_lines = module.split(b"\n")
    at = random.randrange(len(all_lines) - 1)
    first, second = all_lines[at : at + 2]
    all_lines[at : at + 2] = random.choice(
        [[second], [second, first], [first + second], [first, first, second]]
    )
    return b"\n".join(all_lines)


CHANGES = {
    byte_changes.flip_bit: 4,
    byte_changes.splice: 4,
    tokens: 4,
    lines: 1,
    stray_marks: 4,
    code_in_comments: 2,
    comment_marks_in_strings: 3,
    code_in_line_directives: 2,
    code_in_debug_sections: 2,
    names.anonymous_names: 2,
}

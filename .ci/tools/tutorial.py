"""Turns a page's code blocks into a script for bash: tutorial.py PAGE

sh      is run, in the one shell
text    has lines that the block before it must have printed, in which `…` stands for any text
rust    replaces the file that its first line, a comment, names
diff    changes one place in the file that its first line names
"""

import re
import shlex
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script(page: str) -> str:
    """It needs `$printed`, the path of a scratch file."""
    myself = shlex.join([sys.executable, str(Path(__file__).resolve())])
    lines = []
    for language, body in BLOCK.findall(page):
        quoted = shlex.quote(body)
        match language:
            case "sh":
                lines += [f"printf %s {quoted}", f'{{\n{body}}} >"$printed" 2>&1']
            case "text":
                lines.append(f'{myself} --expect {quoted} <"$printed"')
            case "rust":
                path = body.splitlines()[0].removeprefix("// ")
                lines.append(f"printf %s {quoted} >{shlex.quote(path)}")
            case "diff":
                lines.append(f"{myself} --change {quoted}")
            case _:
                sys.exit(f"a block in {language!r} would not be tested")
    return "\n".join(lines)


def expect(expected: str, printed: str) -> None:
    rest = iter(printed.splitlines())
    for line in expected.splitlines():
        pattern = ".*".join(map(re.escape, line.strip().split("…")))
        if not any(re.fullmatch(pattern, got.strip()) for got in rest):
            sys.exit(f"the page shows a line that was not printed, or not in that order: {line}")


def change(diff: str) -> None:
    header, *lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    path = Path(header.removeprefix("--- ").strip())
    text = path.read_text()
    if text.count(old) != 1:
        sys.exit(f"{path} does not have this just once:\n{old}")
    path.write_text(text.replace(old, new))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--expect", expected]:
            expect(expected, sys.stdin.read())
        case ["--change", diff]:
            change(diff)
        case [page]:
            print(script(Path(page).read_text()))
        case _:
            sys.exit(__doc__)

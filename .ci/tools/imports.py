"""Checks that imports point one way: `imports.py ROOT...`, each a crate's lib.rs or main.rs.

No two files may import each other, and the core's folders follow ARROWS. A name counts for the file
that defines it, whatever re-exports it is reached through. Test modules are left out.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

BOTTOM = {"datum", "error", "outcome", "pod", "retry", "setup_error", "telemetry", "text"}
CORE = BOTTOM | {"convert", "sinker"}
PUBLIC = CORE | {"delivery", "adapter", "connector"}
# What each folder, or file, of sdk/core/src may import.
ARROWS = {
    **dict.fromkeys(BOTTOM, BOTTOM),
    **dict.fromkeys(["convert", "reasons", "run", "sinker"], BOTTOM),
    **dict.fromkeys(["server", "testing"], BOTTOM | {"reasons", "sinker"}),
    "delivery": CORE,
    "adapter": CORE | {"delivery"},
    **dict.fromkeys(["connector", "compose"], PUBLIC),
    "official": set(),
}

TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | [bc]?r(\#*)".*?"\1 | [bc]?"(?:\\.|[^"\\])*"
    | '(?:\\.[^']*|[^'\\])' | (?P<code> \w+ | :: | \S )""",
    re.VERBOSE | re.DOTALL,
)
Name = tuple[str, ...]


@dataclass
class Module:
    file: Path
    # What `use` brings into scope, as it is written.
    names: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    defined: set[str] = field(default_factory=set)
    # Every path in the code, and in each `use` that is not a re-export.
    mentions: set[Name] = field(default_factory=set)


def use_tree(tokens: Iterator[str], prefix: Name = ()) -> Iterator[tuple[str, Name]]:
    """The name and the path of each leaf of a `use`."""
    path, alias = prefix, None
    for token in tokens:
        if token == "{":
            yield from use_tree(tokens, path)
            path = prefix
        elif token == "as":
            alias = next(tokens)
        elif token in ",};":
            if path != prefix:
                path = path[:-1] if path[-1] == "self" else path
                yield alias or path[-1], path
            if token != ",":
                return
            path, alias = prefix, None
        elif token != "::":
            path += (token,)


class Crate:
    def __init__(self, root: Path) -> None:
        self.modules: dict[Name, Module] = {}
        self.read((), root, root.parent)

    def read(self, name: Name, file: Path, folder: Path) -> None:
        tokens = (match["code"] for match in TOKEN.finditer(file.read_text()) if match["code"])
        self.parse(name, file, folder, tokens)

    def parse(self, name: Name, file: Path, folder: Path, tokens: Iterator[str]) -> None:
        module = self.modules[name] = Module(file)
        depth, item, path = 0, "", Name()
        for token in tokens:
            if token == "use" and not item.endswith("+"):
                for alias, target in use_tree(tokens):
                    if alias == "*":
                        module.globs.append(target[:-1])
                        continue
                    module.names[alias] = target
                    if not re.search(r"pub(\([^)]*\))?$", item):
                        module.mentions.add(target)
                item = ""
            elif token == "mod":
                child = next(tokens)
                # Only tests share a module by its path.
                test = "cfg(test)" in item or "#[path=" in item
                self.child(name + (child,), file, folder / child, tokens, test)
                item = ""
            else:
                if token.isidentifier():
                    if re.search(r"(struct|enum|trait|type|fn|const|static)$", item) and not depth:
                        module.defined.add(token)
                    path = (*path, token) if item.endswith("::") else (token,)
                    # A lower-case word alone is most often a variable, a field or a method.
                    if len(path) > 1 or token[0].isupper():
                        module.mentions.add(path)
                item = "" if token in "{};" else item + token
                depth += {"{": 1, "}": -1}.get(token, 0)
                if depth < 0:
                    return

    def child(
        self, name: Name, file: Path, folder: Path, tokens: Iterator[str], test: bool
    ) -> None:
        if next(tokens) == "{":
            self.parse(name, file, folder, tokens)
        elif not test:
            flat = folder.with_suffix(".rs")
            self.read(name, flat if flat.exists() else folder / "mod.rs", folder)
        if test:
            self.modules = {n: m for n, m in self.modules.items() if n[: len(name)] != name}

    def resolve(self, here: Name, path: Name, depth: int = 0) -> tuple[Name, bool] | None:
        """The module that defines `path` and True, or the module that `path` is and False."""
        # Another crate's name can lead back to itself, as in `use anyhow::anyhow`.
        if depth > 8:
            return None
        if not path:
            return here, False
        first, rest, module = path[0], path[1:], self.modules[here]
        jump = {"crate": (), "super": here[:-1], "self": here}.get(first)
        if jump is not None:
            return self.resolve(jump, rest, depth)
        if here + (first,) in self.modules and (rest or first not in module.names):
            return self.resolve(here + (first,), rest, depth)
        if first in module.defined:
            return here, True
        if first in module.names:
            return self.resolve(here, module.names[first] + rest, depth + 1)
        found = (self.resolve(here, glob + path, depth + 1) for glob in module.globs)
        return next(filter(None, found), None)

    def imports(self) -> dict[tuple[Path, Path], str]:
        """Each file that uses another, with one of the names that it uses."""
        found = {}
        for name, module in self.modules.items():
            for path in sorted(module.mentions):
                home, is_item = self.resolve(name, path) or (name, False)
                if is_item and self.modules[home].file != module.file:
                    found[module.file, self.modules[home].file] = "::".join(path)
        return found


def faults(root: Path) -> Iterator[str]:
    imports = Crate(root).imports()
    for (file, other), name in sorted(imports.items()):
        if file < other and (back := imports.get((other, file))):
            yield f"{file} ({name}) and {other} ({back}) import each other"
    if root.parts[-3:] != ("core", "src", "lib.rs"):
        return
    folders = {
        tuple(file.relative_to(root.parent).parts[0].removesuffix(".rs") for file in pair): (
            f"{pair[0]} imports {name} from {pair[1]}"
        )
        for pair, name in imports.items()
    }
    for (source, target), example in sorted(folders.items()):
        if source not in ARROWS:
            yield f"{example}, and {source} has no place in ARROWS of {Path(__file__).name}"
        elif source != target and target not in ARROWS[source]:
            yield f"{example}, but {source} may not depend on {target}"
        elif source < target and (back := folders.get((target, source))):
            yield f"{source} and {target} import each other: {example}, and {back}"


if __name__ == "__main__":
    found = [fault for root in sys.argv[1:] for fault in faults(Path(root))]
    print(*found, f"crates: {len(sys.argv) - 1}, faults: {len(found)}", sep="\n")
    sys.exit(bool(found))

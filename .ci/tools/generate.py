"""Makes a release's programs a workspace that uses a checkout's crates, as another project does.

generate.py DIR CHECKOUT, where DIR is the tree of the release
"""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Table = dict[str, Any]

DOC_COMMENT = re.compile(r"(?:^ *//[/!].*\n)+", re.MULTILINE)
RUST_BLOCK = re.compile(r"^```rust.*?\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Pages that have the reader write a crate: its name, and the file that each Rust block goes in.
GUIDES = {
    "tutorial.md": ("shop-sink", ["src/lib.rs"]),
    "connectors.md": ("udsink-lines", ["src/lib.rs", "tests/lines.rs", "src/main.rs"]),
}


def cargo(folder: Path, *arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments], cwd=folder, text=True)


def packages(folder: Path) -> dict[str, Table]:
    metadata = json.loads(cargo(folder, "metadata", "--no-deps", "--format-version=1"))
    return {package["name"]: package for package in metadata["packages"]}


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(v)}" for key, v in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def write_manifest(folder: Path, manifest: Table) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{key} = {toml(value)}\n" for key, value in manifest.items()]
    (folder / "Cargo.toml").write_text("".join(lines))


def folder_of(package: Table) -> Path:
    return Path(package["manifest_path"]).parent


class Checkout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.published = {name: p for name, p in packages(root).items() if p["publish"] != []}

    def dependency(self, name: str, features: list[str]) -> Table:
        return {"path": str(folder_of(self.published[name])), "features": features}

    def dependencies(self, users: list[Table], kinds: set[str | None]) -> Table:
        """What the packages depend on, with this checkout's published crates in place of theirs."""
        found: Table = {}
        for old in (old for user in users for old in user["dependencies"] if old["kind"] in kinds):
            if old["name"] in self.published:
                new = self.dependency(old["name"], [])
            elif "path" not in old:
                new = {"package": old["name"], "version": old["req"], "features": []}
                new["default-features"] = old["uses_default_features"]
            else:
                continue
            found.setdefault(old["rename"] or old["name"], new)["features"] += old["features"]
        return found

    def write_workspace(self, folder: Path, members: list[str]) -> None:
        """One more member asks for the checkout's own features, so that its builds are reused."""
        selection = ["--workspace", "--all-features", "--edges=normal,dev", "--depth=1"]
        tree = cargo(self.root, "tree", *selection, "--prefix=none", "--format={p}|{f}|")
        dependencies = {
            f"{name}-{version.replace('.', '-')}": {
                "package": name,
                "version": f"={version}",
                "default-features": False,
                "features": features.split(",") if features else [],
            }
            for name, version, features in re.findall(
                r"^(\S+) v([\d.]+)\S*\|(.*)\|", tree, re.MULTILINE
            )
        }
        for name, package in self.published.items():
            if any("lib" in target["kind"] for target in package["targets"]):
                dependencies[name] = self.dependency(name, list(package["features"]))
        package = {"name": "same-features", "edition": "2024"}
        lib = {"path": "lib.rs", "test": False, "doctest": False}
        manifest = {"package": package, "lib": lib, "dependencies": dependencies}
        write_manifest(folder / "same-features", manifest)
        (folder / "same-features/lib.rs").touch()

        workspace = {"resolver": "3", "members": [*members, "same-features"]}
        profile = tomllib.loads((self.root / "Cargo.toml").read_text())["profile"]
        write_manifest(folder, {"workspace": workspace, "profile": profile})
        shutil.copy(self.root / "Cargo.lock", folder)


def doctests(folder: Path, crates: list[Table]) -> Iterator[str]:
    """A documented module for each page of the manual, and each doc comment with an example."""
    readmes = [folder_of(crate) / "README.md" for crate in crates]
    for page in folder / "README.md", *readmes, *sorted(folder.glob("docs/*.md")):
        name = re.sub(r"\W", "_", str(page.relative_to(folder))).lower()
        yield f"#[doc = include_str!({toml(str(page))})] mod {name} {{}}"
    for file in sorted(file for crate in crates for file in folder_of(crate).glob("src/**/*.rs")):
        name = re.sub(r"\W", "_", str(file.relative_to(folder)))
        examples = (text for text in DOC_COMMENT.findall(file.read_text()) if "```" in text)
        for number, text in enumerate(examples):
            yield re.sub(r"(?m)^ *//[/!]", "///", text) + f"mod {name}_{number} {{}}"


def release(folder: Path, today: Checkout) -> None:
    """Each example, each guide and `template` become a crate, and the doctests another."""
    old = packages(folder)
    programs = [p for p in old.values() if folder_of(p).parent.name == "examples"]
    programs += packages(folder / "template").values()
    for program in programs:
        package = {"name": program["name"], "edition": program["edition"], "autotests": False}
        manifest: Table = {"package": package}
        manifest["dependencies"] = today.dependencies([program], {None})
        manifest["bin"] = [{"name": program["name"], "path": "src/main.rs", "test": False}]
        write_manifest(folder_of(program), manifest)

    crates = [package for package in old.values() if package["publish"] != []]
    manifest = {
        "package": {"name": "documentation", "edition": old["udsink"]["edition"]},
        "lib": {"path": "lib.rs", "test": False},
        "dependencies": today.dependencies([*crates, old["udsink-manual"]], {None, "dev"}),
    }
    write_manifest(folder / "documentation", manifest)
    (folder / "documentation/lib.rs").write_text("\n".join(doctests(folder, crates)))

    members = [str(folder_of(program).relative_to(folder)) for program in programs]
    for page, (name, files) in GUIDES.items():
        blocks = RUST_BLOCK.findall((folder / "docs" / page).read_text())
        for file, block in zip(files, blocks, strict=True):
            (folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / file).write_text(block)
        package = manifest["package"] | {"name": name}
        write_manifest(folder / name, manifest | {"package": package, "lib": {"test": False}})
        members.append(name)
    today.write_workspace(folder, [*members, "documentation"])


if __name__ == "__main__":
    folder, checkout = sys.argv[1:]
    release(Path(folder).resolve(), Checkout(Path(checkout).resolve()))

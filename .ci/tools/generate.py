"""Writes a workspace that uses a checkout's crates from outside, as another project does.

generate.py release DIR CHECKOUT    turns DIR, the tree of a release, into its tests and examples
generate.py connector DIR CHECKOUT  makes the SDK's sinks, windows and combinators a crate apart
"""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

Table = dict[str, Any]

# The release's own benchmark and crash test are no use of its API that the others lack.
NOT_TAKEN = {"bench-sinks", "udsink-crash-test"}
ON_THE_PUBLIC_API = ["compose", "sinks", "window"]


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

    def manifest(self, package: Table, name: str) -> Table:
        """`package` under another name, depending on this checkout's published crates."""
        version = self.published["udsink"]["version"]
        manifest: Table = {
            "package": {"name": name, "version": version, "edition": package["edition"]},
            "features": package["features"],
            **{f"{kind}dependencies": {} for kind in ("", "dev-", "build-")},
        }
        for old in package["dependencies"]:
            new = {"package": old["name"], "features": old["features"], "optional": old["optional"]}
            new["default-features"] = old["uses_default_features"]
            if old["name"] in self.published:
                new |= self.dependency(old["name"], old["features"])
            elif "path" in old:
                new |= {"package": f"released-{old['name']}", "path": old["path"]}
            else:
                new["version"] = old["req"]
            table = f"{old['kind']}-dependencies" if old["kind"] else "dependencies"
            manifest[table][old["rename"] or old["name"]] = new
        return manifest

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


def release(folder: Path, today: Checkout) -> None:
    taken = {name: p for name, p in packages(folder).items() if name not in NOT_TAKEN}
    for name, package in taken.items():
        manifest = today.manifest(package, f"released-{name}")
        manifest["package"]["autobins"] = False
        for target in package["targets"]:
            entry = {"name": target["name"], "path": target["src_path"], "test": target["test"]}
            if name not in today.published:
                if target["kind"] == ["bin"]:
                    manifest.setdefault("bin", []).append(entry)
                elif target["kind"] == ["lib"]:
                    manifest["lib"] = entry
            elif target["kind"] == ["lib"]:
                # The old library is built only to run its rustdoc's examples. To them and to the
                # tests, its name means today's.
                manifest["lib"] = entry | {"name": f"released_{target['name']}", "test": False}
                manifest["dev-dependencies"][name] = today.dependency(name, [*package["features"]])
        write_manifest(folder_of(package), manifest)
    members = [str(folder_of(package).relative_to(folder)) for package in taken.values()]
    today.write_workspace(folder, members)


def connector(folder: Path, today: Checkout) -> None:
    sdk = today.published["udsink"]
    manifest = today.manifest(sdk, "udsink-connector")
    manifest["dependencies"]["udsink"] = today.dependency("udsink", [*sdk["features"]])
    manifest |= {"lib": {"path": "lib.rs"}, "dev-dependencies": {}}
    write_manifest(folder / "connector", manifest)
    # `crate::` now reaches what `udsink` exports, and nothing else.
    lines = ["#![allow(unused, hidden_glob_reexports)]", "pub use udsink::*;"]
    for name in ON_THE_PUBLIC_API:
        lines.append(f"#[path = {toml(f'{folder_of(sdk)}/src/{name}/mod.rs')}] pub mod {name};")
    (folder / "connector/lib.rs").write_text("\n".join(lines))
    today.write_workspace(folder, ["connector"])


if __name__ == "__main__":
    kind, folder, checkout = sys.argv[1:]
    write = {"release": release, "connector": connector}[kind]
    write(Path(folder).resolve(), Checkout(Path(checkout).resolve()))

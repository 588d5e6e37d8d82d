"""`marketplace`: a folder that Claude Code and Codex install from, with no network."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ._errors import Error
from ._files import read_document, render
from ._folder import RECORD, git_warnings, locate, publish, published_files, read_manifests, read_record
from ._metadata import plugin_name
from ._reader import read_archive
from ._review import check_files
from .hosts import agent_plugins, claude

CATALOGUE = ".claude-plugin/marketplace.json"
_RESERVED = r"agent-skills|inline|builtin|skills-dir|synced|npm|pip|uv|cargo|github|gh|.*(claude|anthropic).*"


@dataclass(frozen=True)
class Marketplace:
    name: str
    folder: Path
    plugins: tuple[str, ...]
    warnings: tuple[str, ...]


def marketplace(
    plugins: Iterable[str | os.PathLike[str]], out: str | os.PathLike[str], *, name: str | None = None
) -> Marketplace:
    """Copy plugins into `out` and list them there. Entries for other plugins are kept."""
    root = Path(out).resolve()
    catalogue = read_document(root / CATALOGUE) if (root / CATALOGUE).exists() else {}
    listed = catalogue.get("plugins", [])
    if not isinstance(listed, list) or not all(isinstance(entry, dict) and "name" in entry for entry in listed):
        raise Error(f"In {root / CATALOGUE}, plugins is not a list of named entries.", "Correct it.")
    market = plugin_name(name) if name else catalogue.get("name") or plugin_name(root.name)
    if re.fullmatch(_RESERVED, market):
        raise Error(f"Claude Code reserves the marketplace name {market!r}.", "Choose another with --name.")

    entries = {entry["name"]: entry for entry in listed}
    files: dict[Path, bytes | Path] = {}
    stale: list[Path] = []
    archives: dict[str, Path] = {}
    warnings = []
    for plugin in plugins:
        folder, path = locate(plugin)
        archive, manifests = read_archive(path), read_manifests(folder)
        archive.check()
        manifest, index = manifests.get(claude.MANIFEST) or manifests.get(agent_plugins.MANIFEST), archive.index
        if not manifest:
            raise Error(
                f"{plugin} has no manifest that Claude Code or Codex reads.", "Build it with the default formats."
            )
        if index.name in archives:
            raise Error(f"Two of these plugins are named {index.name}.", "Give one, or build the other with --name.")
        if faults := [check.detail for check in check_files(folder, archive) if check.status == "fail"]:
            raise Error(f"In {plugin}, {'; '.join(faults)}.", "Remove that, and run again.")
        copy = root / "plugins" / index.name
        shipped = {
            copy / file: source
            for file, source in published_files(folder).items()
            if root not in source.parents or copy == folder
        }
        if copy.exists() and any(copy.iterdir()):
            if not (copy / RECORD).exists():
                raise Error(
                    f"{copy} is there already, and mcpyz did not make it.",
                    "Move it away, or build with another --name.",
                )
            stale += [copy / file for file in read_record(copy).files if copy / file not in shipped]
            old = copy / read_record(copy).archive
            if old.is_file() and (before := read_archive(old).index).version == index.version and before.id != index.id:
                warnings.append(
                    f"{index.name} changed, but is still version {index.version}: hosts that have it will not update."
                )
        files |= shipped
        archives[index.name] = copy / "bundle" / path.name
        described = {key: manifest[key] for key in ("description", "version", "author") if key in manifest}
        entries[index.name] = {
            **entries.get(index.name, {}),
            "name": index.name,
            "source": f"./plugins/{index.name}",
            **described,
        }
        catalogue.setdefault("owner", manifest.get("author") or {"name": market})
    if not archives:
        raise Error("No plugin was given.", "Name the folders that `mcpyz build` made.")

    catalogue = {"name": market, "description": "Plugins that run offline.", **catalogue} | {
        "name": market,
        "plugins": list(entries.values()),
    }
    publish({**files, root / CATALOGUE: render(CATALOGUE, catalogue)}, stale)
    warnings += [warning for archive_path in archives.values() for warning in git_warnings(archive_path)]
    return Marketplace(market, root, tuple(archives), tuple(warnings))

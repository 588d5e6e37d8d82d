"""What goes around the archive: manifests, and the author's files that ship beside them."""

import json
import re
from pathlib import Path

from pathspec import GitIgnoreSpec

from ._contracts import schema_files
from ._errors import Error
from ._files import read_text, refuse_secret, render, walk
from ._folder import RECORD, Files, Record, published_files, read_manifests, read_record
from ._merge import authored, merge
from ._packages import Package
from ._plugin import Document, Plugin
from ._readme import readme
from ._source import LOCK, Source
from ._tree import Exclusions
from .hosts import FORMATS, MANIFESTS

_BESIDE = r"(?i)(readme|licen[cs]e|copying|notice)([.-][^/]*)?|(licenses|skills|commands|agents|hooks|schemas)/.*"
_BINARY = "*.pyz binary"


def claim(out: Path, source: Source) -> None:
    """Refuse, before any work, an output folder that is someone else's."""
    if out == source.root and source.config.in_place:
        return
    if out == source.root or (out in source.path.parents and source.root):
        raise Error(f"--out {out} holds the source.", "Choose another folder, or use --in-place.")
    if out.exists() and not out.is_dir():
        raise Error(f"--out {out} is a file.", "Choose a folder.")
    record = read_record(out)
    present = (
        [path for path in walk(out, follow_links=False) if path != out / LOCK and path.suffix != ".mcpyz-partial"]
        if out.exists()
        else []
    )
    if present and (record.in_place or not record.files):
        raise Error(f"{out} is not empty, and mcpyz did not make it.", "Choose a new or empty folder with --out.")


def wrap(plugin: Plugin, source: Source, own: Package | None, exclusions: Exclusions) -> Files:
    """Every file of the plugin folder but the archive and the lock."""
    out, in_place = source.out, source.out == source.root
    generated: dict[str, Document] = {}
    for name in sorted(plugin.config.format, key=list(FORMATS).index):
        generated |= FORMATS[name].write(plugin)
    if source.root and not in_place:
        generated = _with_edits(generated, source.root)
    documents = _with_edits(generated, out)
    for name in plugin.config.format:
        try:
            FORMATS[name].check(documents, plugin.about.name)
        except (KeyError, TypeError, AttributeError) as error:
            files_of = " or ".join(FORMATS[name].FILES)
            raise Error(
                f"{files_of} is not in the shape that {name} takes ({error!r}).", "Correct it, or delete it."
            ) from None

    files: Files = {}
    for name, document in documents.items():
        files[name] = data = render(name, document)
        refuse_secret(name, data, "the plugin")
    before = read_record(out)
    if in_place:
        for name, path in published_files(out, in_place=True).items():
            if not path.is_symlink() and name != plugin.archive and not exclusions.drops(name):
                refuse_secret(name, path.read_bytes(), "the plugin folder")
    elif source.root:
        files = {**_beside(source.root, source, documents, exclusions), **files}
    elif own:
        licences = sorted(
            p for p in own.files if re.fullmatch(rf"{re.escape(own.info)}/(licenses/)?(?i:licen[cs]e|copying)[^/]*", p)
        )
        files |= {Path(path).name: own.store.read(own.files[path]) for path in licences}

    # Made only where the author has none.
    theirs = {path.relative_to(out).as_posix() for path in (*out.glob("*"), *out.glob("schemas/*"))} - set(before.files)
    if not any(re.match("(?i)readme", name) for name in (*files, *theirs)):
        files["README.md"] = readme(plugin).encode()
    if "neurodock" in plugin.config.format:
        schemas = schema_files(plugin.tools or [], plugin.about.name, plugin.about.version, plugin.about.homepage)
        files |= {name: render(name, schema) for name, schema in schemas.items() if name not in {*files, *theirs}}
    # In a project, they become the author's to edit.
    ours = [name for name in files if not in_place or name in MANIFESTS]
    rules = read_text(out / ".gitattributes") if (out / ".gitattributes").is_file() else ""
    files[".gitattributes"] = (rules if _BINARY in rules else f"{rules.rstrip()}\n{_BINARY}\n".lstrip()).encode()
    record = Record(
        archive=plugin.archive, in_place=in_place, files=sorted([*ours, plugin.archive]), generated=generated
    )
    return {**files, RECORD: render(RECORD, record.model_dump())}


def _with_edits(generated: dict[str, Document], folder: Path) -> dict[str, Document]:
    before = read_record(folder).generated
    present = read_manifests(folder, generated)
    if ".mcp.json" in present and "mcpServers" not in present[".mcp.json"]:  # Claude Code also takes a bare map
        present[".mcp.json"] = {"mcpServers": present[".mcp.json"]}
    return {
        name: merge(document, authored(present.get(name, {}), before.get(name, {})))
        for name, document in generated.items()
    }


def leftovers(out: Path, files: Files, archive: str) -> list[Path]:
    """What the last build wrote and this one does not, unless the author has added to it."""
    before = read_record(out)
    gone = [name for name in before.files if name not in files and name != archive and (out / name).is_file()]
    edited = {
        name
        for name, document in read_manifests(out, set(gone) & set(MANIFESTS)).items()
        if authored(document, before.generated.get(name, {}))
    }
    return [out / name for name in gone if name not in edited]


def _beside(root: Path, source: Source, documents: dict[str, Document], exclusions: Exclusions) -> Files:
    """The usual files, those that `include` names, and those that manifests and hooks point at."""
    included = GitIgnoreSpec.from_lines(source.config.include)

    def below(name: str) -> dict[str, Path]:
        path = root / name
        found = walk(path) if path.is_dir() else [path] if path.is_file() else []
        return {file.relative_to(root).as_posix(): file for file in found if source.out not in file.parents}

    tops = [path.name for path in root.iterdir() if re.fullmatch(_BESIDE, path.name + "/" * path.is_dir())]
    files = {n: p for top in tops if not (root / top / "__init__.py").exists() for n, p in below(top).items()}
    files |= (
        {name: path for name, path in below(".").items() if included.match_file(name)} if source.config.include else {}
    )
    texts = [json.dumps(list(documents.values()), default=str)]
    texts += [
        path.read_text("utf-8", "replace")
        for path in files.values()
        if path.suffix in (".json", ".md") and "/" in path.relative_to(root).as_posix()
    ]
    for name in re.findall(r'(?:\$\{(?:CLAUDE_)?PLUGIN_ROOT\}\\?"?|"\.)/([\w-][\w./-]*)', "\n".join(texts)):
        if ".." not in name and not name.startswith(("bundle", "dist/")):
            files |= below(name.rstrip("."))
    files = {name: path for name, path in sorted(files.items()) if name not in MANIFESTS and not exclusions.drops(name)}
    for name, path in files.items():
        refuse_secret(name, path.read_bytes(), str(root))
    return dict(files)

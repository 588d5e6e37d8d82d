"""`lock` and `build`, top to bottom."""

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from . import _archive
from ._archive import Plan, Written
from ._bytecode import find_interpreters
from ._config import Options
from ._contracts import declared_tools
from ._errors import Error
from ._files import is_executable
from ._folder import RECORD, Files, differs, git_warnings, publish, published_files
from ._job import Job, Progress, job_for
from ._plugin import Document, Plugin
from ._reader import read_archive
from ._sandbox import local_interpreter, sandbox
from ._session import ServerError
from ._survey import list_tools, record, recorded_tools
from ._wrap import claim, leftovers, wrap
from ._zipapp import add
from .hosts import claude
from .launcher.bundle import RECORDING

_MIB = 1 << 20
_LIMITS = (
    (50, "OpenAgent takes release archives of at most 50 MiB, and GitHub warns above that"),
    (100, "GitHub refuses files above 100 MiB"),
    (256, "Claude Code takes plugin archives of at most 256 MiB"),
)


@dataclass(frozen=True)
class Locked:
    path: Path
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Built:
    folder: Path
    archive: Path
    content_id: str
    targets: tuple[tuple[str, str], ...]  # (platform, Python)
    releases: tuple[Path, ...]  # the .zip, its .sha256 and the .mcpb, where asked for
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def lock(
    source: str | os.PathLike[str] | None = None,
    *,
    upgrade: bool = False,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Locked:
    """Resolve every target, and write the lock. Existing pins are kept unless `upgrade`."""
    with job_for(source, options, progress=progress) as job:
        resolution = job.resolve(thorough=True, upgrade=upgrade)
        publish(job.lock_file(resolution))
        return Locked(job.source.lock, tuple(job.notes), tuple(job.warnings))


def build(
    source: str | os.PathLike[str] | None = None,
    *,
    locked: bool = False,
    check: bool = False,
    verify: bool = True,
    offline: bool = False,
    wheelhouse: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Built:
    """Freeze a server into a plugin folder. With `check`, write nothing and raise if that folder is behind."""
    with (
        job_for(source, options, offline=offline, wheelhouse=wheelhouse, progress=progress) as job,
        job.store.scratch() as scratch,
    ):
        out, config = job.source.out, job.source.config
        claim(out, job.source)
        resolution = job.resolve(frozen=locked or check)
        plan = job.plan(resolution)
        name = f"bundle/{plan.about.name}.pyz"
        wrap(
            Plugin(plan.about, config, plan.targets, []), job.source, job.own, job.exclusions
        )  # refusals come before slow work

        archive = out / name if check else Path(scratch, "archive.pyz")
        if check:
            _require_current(archive, plan)
        else:
            job.progress("Compiling and packing")
            interpreters = find_interpreters({target.python for target in plan.targets})
            job.notes += _size_notes(_archive.write(plan, archive, interpreters, job.store, job.cores))

        tools = _survey(job, plan, archive, verify=verify, check=check)
        if tools is None and job.source.root:
            tools = declared_tools(job.source.root) or None
        files = wrap(Plugin(plan.about, config, plan.targets, tools), job.source, job.own, job.exclusions)
        releases: dict[Path, bytes | Path] = {}
        if check:
            _require_same(out, files, name)
        else:
            releases = _releases(job, plan, {**files, name: archive}, Path(scratch))
            written = {out / path: content for path, content in {name: archive, **files}.items()}
            publish(written | job.lock_file(resolution) | releases, leftovers(out, files, name))
            job.warnings += _size_warnings(out / name) + (
                git_warnings(out / name) if config.out or config.in_place else []
            )
        return Built(
            folder=out,
            archive=out / name,
            content_id=plan.index["id"],
            targets=tuple((target.platform, target.python) for target in plan.targets),
            releases=tuple(releases),
            notes=(*job.notes, *job.exclusions.notes()),
            warnings=(*job.warnings, *job.exclusions.warnings()),
        )


def _survey(job: Job, plan: Plan, path: Path, *, verify: bool, check: bool) -> list[Document] | None:
    """Start the server if we may: to prove it, to learn its tools, and to record it for on-demand start."""
    archive, on_demand = read_archive(path), plan.config.start == "on-demand"
    if archive.recording:
        return recorded_tools(archive.recording)
    if not local_interpreter(archive):
        if on_demand:
            raise Error(
                "On-demand start records the real server, and this machine is none of the targets.",
                "Add `--target host` and a --python that is installed here, or use `--start eager`.",
            )
        job.notes += ["The server was not started, because this machine is none of the targets."] * verify
        return None
    if not verify and not on_demand:
        return None
    job.progress("Recording the server" if on_demand else "Starting the server")
    plugin = Plugin(plan.about, plan.config, plan.targets, None)
    with sandbox({plugin.archive: path}, archive) as box:
        launch = claude.launch(claude.write(plugin), plan.about.name, box.places)
        try:
            if not on_demand:
                return list_tools(box, launch)
            recording = record(box, launch)
        except ServerError as error:
            if check:  # it was built with --no-verify, or `verify` will say more
                return None
            skip = "`--start eager --no-verify`" if on_demand else "--no-verify"
            raise Error(
                error.message,
                f"{error.hint} If it needs credentials or a host's resources to start, build with {skip}.",
            ) from None
    with zipfile.ZipFile(path, "a") as zipped:
        add(zipped, RECORDING, json.dumps(recording, separators=(",", ":")).encode())
    return recorded_tools(recording)


def _require_current(archive: Path, plan: Plan) -> None:
    if not archive.is_file():
        raise Error(f"{archive} is missing.", "Run `mcpyz build`.")
    built = read_archive(archive)
    built.check()
    if built.index.id != plan.index["id"]:
        raise Error(f"{archive} is behind the source.", "Run `mcpyz build`.")


def _require_same(out: Path, files: Files, archive: str) -> None:
    behind = [name for name, content in files.items() if differs(out / name, content) and name != RECORD]
    behind += [path.relative_to(out).as_posix() for path in leftovers(out, files, archive)]
    if behind:
        raise Error(f"In {out}, these are missing or behind the source: {', '.join(behind)}.", "Run `mcpyz build`.")


def _releases(job: Job, plan: Plan, files: Files, scratch: Path) -> dict[Path, bytes | Path]:
    """The plugin folder as one file, put beside it. Hosts want the manifests at the top of the zip."""
    source, config = job.source, plan.config
    if not config.zip and "mcpb" not in config.format:
        return {}
    gone = set(leftovers(source.out, files, ""))
    present = published_files(source.out, in_place=source.out == source.root) if source.out.exists() else {}
    kept = {name: path for name, path in present.items() if path not in gone}
    with zipfile.ZipFile(zipped := scratch / "release.zip", "w") as archive:
        for name, content in sorted({**kept, **files}.items()):
            if name != "bundle/requirements.lock":
                data = content if isinstance(content, bytes) else content.read_bytes()
                executable = isinstance(content, Path) and is_executable(content) and not name.endswith(".pyz")
                add(archive, name, data, executable=executable)
    folder = source.out / "dist" if source.out == source.root else source.out.parent
    stem = f"{plan.about.name}-{plan.about.version}"
    releases: dict[Path, bytes | Path] = {folder / f"{stem}.mcpb": zipped} if "mcpb" in config.format else {}
    if config.zip:
        checksum = f"{hashlib.sha256(zipped.read_bytes()).hexdigest()}  {stem}.zip\n"
        releases |= {folder / f"{stem}.zip": zipped, folder / f"{stem}.zip.sha256": checksum.encode()}
    return releases


def _size_notes(written: Written) -> list[str]:
    notes = [
        "Largest: " + ", ".join(f"{name} {size / _MIB:.1f} MiB" for name, size in list(written.weights.items())[:5])
    ]
    if pythons := ", ".join(written.without_bytecode):
        notes.append(f"Bytecode for Python {pythons} is left out to stay under 50 MiB; the first start there compiles.")
    return notes


def _size_warnings(archive: Path) -> list[str]:
    size = archive.stat().st_size / _MIB
    advice = "Build for fewer targets, or drop files with `exclude`."
    return [f"The archive is {size:.1f} MiB. {rule}. {advice}" for limit, rule in _LIMITS if size > limit]

"""From requirements to the exact files for each target, and the lock that records them."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from ._errors import Error
from ._lockfile import Lock, Pin, git_pin, split_git, tested_pins
from ._packages import Artifact, Installer
from ._source import Source
from ._targets import Target, describe, host_platform
from ._uv import UvError, without_credentials
from .launcher import host

COMPILED_HERE = "has no wheel, and once compiled serves only the platform and Python that built it"

Table = dict[str, Any]  # one [[packages]] entry of uv's pylock.toml


@dataclass(frozen=True)
class Closure:
    """What one target gets."""

    artifacts: list[Artifact]
    pins: frozenset[Pin]
    held_back: dict[str, str] = field(default_factory=dict)  # package: the newer version, which has no wheel here


@dataclass(frozen=True)
class Gap:
    """Why one target cannot be served."""

    reason: str
    detail: str = ""
    packages: dict[str, str] = field(default_factory=dict)  # those in the way, with their versions


@dataclass(frozen=True)
class Resolution:
    closures: dict[Target, Closure]
    gaps: dict[Target, Gap]
    lock: Lock
    changes: list[str]  # how this build differs from the lock on disk
    rewritten: bool


class Resolver:
    def __init__(self, source: Source, installer: Installer, pool: Executor, *, wheelhouse: Path | None) -> None:
        self.source, self.installer, self.pool, self.wheelhouse = source, installer, pool, wheelhouse
        self._has_wheels = cache(self._ask_for_wheels)

    def resolve(self, *, thorough: bool = False, upgrade: bool = False, frozen: bool = False) -> Resolution:
        """Resolve the targets of this build. If the lock turns out stale, resolve all that it covers."""
        source = self.source
        exists = source.lock.exists() and not upgrade
        old = Lock.read(source.lock) if exists else Lock()
        first = [] if exists or upgrade or not source.root else tested_pins(source.path)
        results: dict[Target, Closure | Gap] = {}

        def run(targets: Iterable[Target]) -> None:
            todo = sorted(set(targets) - set(results))
            locked = [old.pins.get(target, frozenset()) for target in todo]
            preferred = [sorted(pins) or old.every_pin or first for pins in locked]
            results.update(zip(todo, self.pool.map(self._confirm_or_resolve, todo, locked, preferred), strict=True))

        wanted = source.targets(source.config)
        asked = bool(source.config.target and source.config.python)
        run(target for target in wanted if thorough or asked or target not in old.left_out)
        changes = _changes(results, old) if exists else ["there is none"]
        lock = old
        if (changes or thorough) and not frozen:
            floors = {"linux": source.config.glibc, "macos": source.config.macos}
            before = [replace(target, floor=floors.get(target.system, "")) for target in (*old.pins, *old.left_out)]
            run([*wanted, *([] if self.wheelhouse else [*source.targets(source.stated), *before])])
            lock = Lock(
                {target: found.pins for target, found in results.items() if isinstance(found, Closure)},
                {target: found.reason for target, found in results.items() if isinstance(found, Gap)},
            )
            if exists and self.wheelhouse and set(before) - set(results):
                raise Error(
                    f"{source.lock} is out of date: {changes[0] if changes else 'it covers more targets'}.",
                    "Run `mcpyz lock` and `mcpyz download` where the index can be reached.",
                )
        outcome = {target: results.get(target) or Gap(old.left_out[target]) for target in wanted}
        closures = {target: found for target, found in outcome.items() if isinstance(found, Closure)}
        return Resolution(
            closures,
            {t: found for t, found in outcome.items() if isinstance(found, Gap)},
            lock,
            changes,
            lock is not old,
        )

    def _confirm_or_resolve(self, target: Target, locked: frozenset[Pin], preferred: Sequence[Pin]) -> Closure | Gap:
        """uv's cache can confirm a lock in a tenth of the time that the index takes. It cannot refute one."""
        if locked:
            with suppress(Error):
                tables = self._compile(target, preferred, locked, ["--offline"])
                found = self._closure(tables, target, locked, compiling=False)
                if isinstance(found, Closure) and found.pins == locked:
                    return found
        return self.closure(target, locked, preferred)

    def closure(
        self, target: Target, locked: frozenset[Pin] = frozenset(), preferred: Sequence[Pin] = ()
    ) -> Closure | Gap:
        """The newest versions; else older ones that have wheels; else, for this machine, a compiler."""
        held_back: dict[str, str] = {}
        newest, gap = None, None
        while True:
            try:
                tables = self._compile(target, preferred, locked, [f"--only-binary={name}" for name in held_back])
            except UvError as error:
                if "No solution found" not in error.message:
                    raise
                gap = gap or Gap(_blocker(error.message), error.message)
                break
            newest = newest or tables
            found = self._closure(tables, target, locked, compiling=False)
            if isinstance(found, Closure):
                return replace(found, held_back=held_back)
            gap = found
            if not gap.packages.keys() - held_back.keys():
                break
            held_back |= gap.packages
        if newest and (target.platform, target.python) == (host_platform(), host.PYTHON):
            return self._closure(newest, target, locked, compiling=True)
        return gap

    def _closure(
        self, tables: list[Table], target: Target, locked: frozenset[Pin], *, compiling: bool
    ) -> Closure | Gap:
        artifacts, pins, gaps = [], set(), {}
        for table in tables:
            artifact, pin = self._choose(table, target, locked)
            label = f"{table['name']} {table.get('version', '')}".strip()
            if gap := self._obstacle(artifact, pin, target, compiling=compiling):
                gaps[table["name"]] = replace(gap, reason=f"{label} {gap.reason}")
            elif artifact:
                artifacts.append(artifact)
                pins |= {pin} if pin else set()
        if not gaps:
            return Closure(artifacts, frozenset(pins))
        versions = {table["name"]: table.get("version", "") for table in tables if table["name"] in gaps}
        return Gap("; ".join(gap.reason for gap in gaps.values()), "".join(g.detail for g in gaps.values()), versions)

    def _compile(
        self, target: Target, preferred: Sequence[Pin], locked: frozenset[Pin], options: list[str]
    ) -> list[Table]:
        with self.installer.store.scratch() as scratch:
            output = Path(scratch, "pylock.toml")
            output.write_text(_preferences(preferred), encoding="utf-8")  # uv keeps what its output file holds
            options = [f"--output-file={output}", *target.uv_options, *options]
            if self.wheelhouse and (direct := [pin for pin in locked if pin.url and not pin.url.startswith("git+")]):
                lines = [f"{pin.name} @ {(self.wheelhouse / _filename(pin.url)).as_uri()}\n" for pin in direct]
                Path(scratch, "overrides.txt").write_text("".join(lines), encoding="utf-8")
                options.append(f"--overrides={scratch}/overrides.txt")
            inputs = ["-", *map(str, self.source.requirement_files)]
            self.installer.uv.pip(
                "compile", *options, *inputs, lines=self.source.requirements, env=target.uv_environment
            )
            tables: list[Table] = tomllib.loads(output.read_text(encoding="utf-8")).get("packages", [])
        for table in tables:
            for place in (
                *table.get("wheels", []),
                *(table[k] for k in ("sdist", "archive", "directory") if k in table),
            ):
                if "path" in place:
                    beside = Path(scratch, place["path"]).resolve()
                    place["url"] = (
                        beside if beside.exists() else (self.source.folder / place["path"]).resolve()
                    ).as_uri()
        return tables

    def _choose(self, table: Table, target: Target, locked: frozenset[Pin]) -> tuple[Artifact | None, Pin | None]:
        """The best file that the lock allows, and its pin. The author's own code has no pin."""
        name = table["name"]
        if "directory" in table:
            return Artifact(name, table["directory"]["url"], local=True), None
        if "vcs" in table:
            pin = git_pin(name, table["vcs"])
            return Artifact(name, pin.url), replace(pin, url=without_credentials(pin.url))
        if "archive" in table:
            artifact = _artifact(name, table["archive"])
            moved = next((pin for pin in locked if pin.name == name and pin.url and self.wheelhouse), None)
            if artifact.url.startswith("file:") and not moved:
                return replace(artifact, sha256="", local=True), None
            pin, offered = Pin(name, url=moved.url if moved else without_credentials(artifact.url)), [artifact]
        else:
            wheels = [_artifact(name, wheel) for wheel in table.get("wheels", [])]
            ranks = {wheel: target.rank(parse_wheel_filename(wheel.filename)[3]) for wheel in wheels}
            offered = sorted((w for w in wheels if ranks[w] is not None), key=lambda w: (ranks[w], w.filename))
            pin = Pin(name, table["version"])
            offered = offered or ([_artifact(name, table["sdist"])] if "sdist" in table else [])
        if not offered:
            return None, None
        if trusted := next((old.hashes for old in locked if old == pin), None):
            if not any(artifact.sha256 in trusted for artifact in offered):
                raise Error(
                    f"No file of {pin} for {target} has a hash that the lock allows: "
                    f"found {offered[0].filename} with sha256 {offered[0].sha256}.",
                    "The file was changed, or is missing from this index. If you trust it, run `mcpyz lock --upgrade`.",
                )
            offered = [artifact for artifact in offered if artifact.sha256 in trusted]
        return offered[0], replace(pin, hashes=frozenset(artifact.sha256 for artifact in offered))

    def _obstacle(self, artifact: Artifact | None, pin: Pin | None, target: Target, *, compiling: bool) -> Gap | None:
        """A release with wheels for other systems is compiled code. One with no wheels at all may be pure."""
        if artifact is None:
            return Gap("has no wheel")
        if pin is None or artifact.is_wheel or not artifact.sha256:
            return None
        if pin.version and not compiling and self._has_wheels(pin, target.python):
            return Gap("has no wheel")
        try:
            return None if self.installer.get(artifact).serves(target) else Gap(COMPILED_HERE)
        except UvError as error:
            return Gap("has no wheel, and does not build", error.message)

    def _ask_for_wheels(self, pin: Pin, python: str) -> bool:
        options = ["--universal", "--no-deps", "--no-build", f"--python-version={python}"]
        try:
            self.installer.uv.pip("compile", "-", *options, lines=[str(pin)])
        except UvError:
            return False
        return True


def _preferences(pins: Sequence[Pin]) -> str:
    lines = ['lock-version = "1.0"', 'created-by = "mcpyz"']
    for pin in sorted(pins, key=lambda pin: Version(pin.version or "0"), reverse=True):
        if pin.url.startswith("git+"):
            repository, commit = split_git(pin.url)
            revision = f", requested-revision = {json.dumps(pin.revision)}" if pin.revision else ""
            vcs = f'vcs = {{ type = "git", url = {json.dumps(repository)}, commit-id = "{commit}"{revision} }}'
            lines += ["[[packages]]", f'name = "{pin.name}"', vcs]
        elif pin.version:
            lines += ["[[packages]]", f'name = "{pin.name}"', f'version = "{pin.version}"']
    return "\n".join(lines if len(lines) > 2 else [*lines, "packages = []"]) + "\n"


def _filename(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _artifact(name: str, file: Table) -> Artifact:
    filename = file.get("name") or _filename(file["url"])
    sha256 = file.get("hashes", {}).get("sha256", "")
    if not sha256:
        raise Error(f"The index gives no SHA-256 for {filename}, so it cannot be locked.", "Use an index that does.")
    return Artifact(name, file["url"], filename, sha256)


def _blocker(message: str) -> str:
    """The gist of uv's explanation, in one line."""
    text = " ".join(message.split())
    if found := re.search(r"([\w.-]+)(?:[<>=!~{][^ ]*(?: [<>=!][^ ]*)*)? (?:has|have) no (?:usable )?wheels", text):
        return f"{found[1]} has no wheel"
    if found := re.search(r"([\w.-]+)\S* depends? on Python([<>=!~]\S+)", text):
        return f"{found[1]} requires Python {found[2].rstrip(',')}"
    return re.sub(r"\w+://\S+", "a URL", text.partition("Because ")[2] or text).partition(" hint:")[0][:300]


def _changes(results: dict[Target, Closure | Gap], old: Lock) -> list[str]:
    """How each target differs from the lock."""
    changes: dict[str, list[Target]] = {}
    for target, found in results.items():
        locked = old.pins.get(target)
        if isinstance(found, Gap):
            lines = [] if target in old.left_out else [found.reason]
        elif locked is None:
            lines = ["nothing is locked"]
        else:
            # Markers cannot tell musl from glibc, so each may also match the other's pins.
            twins = [t for t in old.pins if t != target and t.markers == target.markers]
            names = {pin.name for pin in found.pins}
            lines = [f"{pin} is needed" for pin in sorted(found.pins - locked)]
            lines += [
                f"{pin.name} is no longer needed" for pin in sorted(locked) if pin.name not in names and not twins
            ]
        for line in lines:
            changes.setdefault(line, []).append(target)
    return [line if len(on) == len(results) > 1 else f"{line} for {describe(on)}" for line, on in changes.items()]

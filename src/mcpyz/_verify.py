"""`verify`: proving a copy of the plugin, started as each of its manifests says. And `schemas`."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from ._contracts import breaking_changes, declared_tools, mismatches, schema_files
from ._errors import Error
from ._exercise import Exercise
from ._files import render
from ._folder import locate, publish, published_files, read_manifests
from ._installed import Installed, install, sdk_client
from ._plugin import Document, Launch
from ._reader import Archive, read_archive
from ._report import Check, Report, verdict
from ._review import advice, check_files, check_manifests
from ._sandbox import Sandbox
from ._session import HANDSHAKE_VERSIONS, STATELESS_VERSION, ServerError, Session, Silence, field
from ._survey import DEADLINE, list_tools, record


def verify(
    plugin: str | os.PathLike[str] = ".", *, against: str | os.PathLike[str] | None = None, deadline: float = DEADLINE
) -> Report:
    """Check a built plugin. `against` is its last release; `deadline` is the seconds that a start may take."""
    folder, path = locate(plugin)
    older = locate(against) if against else None
    try:
        archive = read_archive(path)
        archive.check()
    except Error as error:
        return Report((Check("archive", "fail", str(error)),), network_cut=False)
    checks = [Check("archive", "pass", f"intact, content id {archive.index.id[:12]}")]
    checks += [check_manifests(folder, archive), *check_files(folder, archive)]
    if checks[1].status == "fail":
        return Report(tuple(checks), network_cut=False)

    with install(folder) as copy:
        tools: list[Document] = []
        try:
            for check in _live_checks(copy, deadline, tools):
                checks.append(check)  # one by one, so that a failure keeps those before it
            checks += _compare(folder, archive, tools, older[0]) if older else []
            checks += advice(archive, tools)
        except ServerError as error:
            checks.append(Check("start", "fail", str(error)))
        return Report(tuple(checks), network_cut=bool(copy.box.cutter))


def _live_checks(copy: Installed, deadline: float, tools: list[Document]) -> Iterator[Check]:
    """Fills `tools` with those that the server lists."""
    box, launch = copy.box, copy.launch()
    patience = deadline * 1.5  # to tell a slow start from none
    contracts = declared_tools(box.places.root)
    exercises: list[Exercise] = []
    endings = []
    for version in (HANDSHAKE_VERSIONS[0], STATELESS_VERSION):
        with Session(box, box.start(launch), patience) as session:
            try:
                opening = session.open(version, 3 + 3 * exercises[0].awake_after if exercises else None)
            except Silence:
                if not exercises:
                    raise
                opening = {}
            if "result" not in opening:
                yield Check("lifecycle", "skip", f"it does not speak {version}")
                continue
            exercises.append(Exercise(session, opening, box.archive.contents.calls, contracts))
            yield from exercises[-1].run()
            if not exercises[-1].finished:
                return
            endings.append((session.close(), "after end of input" in session.stderr, session.start.survivors()))
    if not exercises:
        raise session.failure(f"The server refuses both protocol eras: {field(opening, 'error', 'message')}")
    tools += exercises[0].tools

    yield verdict(
        "stdout", [f"not JSON-RPC: {line!r}" for e in exercises for line in e.session.stray], "carries only JSON-RPC"
    )
    faults = [
        "it kept running after its stdin closed" if stopped or code is None else f"it exited with code {code}"
        for code, stopped, _ in endings
        if code != 0 or stopped
    ]
    yield verdict("exit", faults, "exits with code 0 at end of input")
    yield verdict(
        "children", [f"still running: {name}" for *_, names in endings for name in names], "no process is left"
    )
    contacts = [
        a for e in exercises for line, a in enumerate(e.session.start.contacted) if line not in e.allowed_contacts
    ]
    cut = "the network was cut" if box.cutter else "the network could not be cut on this system"
    yield verdict("network", [f"it tried to reach {address} ({cut})" for address in contacts], f"no attempt; {cut}")

    began = time.monotonic()
    list_tools(box, launch, patience)
    times = f"first {exercises[0].awake_after:.2f} s, later {time.monotonic() - began:.2f} s; hosts wait {deadline:g} s"
    yield Check(
        "start-time", "fail" if max(exercises[0].awake_after, time.monotonic() - began) > deadline else "pass", times
    )
    yield from _each_manifest(copy, tools, patience)
    yield _sdk_client(copy, patience)
    if contracts:
        faults = list(mismatches(contracts, tools))
        yield verdict(
            "contracts",
            faults + ["if the change is meant, run `mcpyz schemas`"] * bool(faults),
            "the tools match schemas/",
        )
    if box.archive.index.start == "on-demand":
        yield _recording(box, launch, patience)


def _each_manifest(copy: Installed, tools: list[Document], patience: float) -> Iterator[Check]:
    for name in copy.formats:
        try:
            same = name == copy.formats[0] or [
                t["name"] for t in list_tools(copy.box, copy.launch(name), patience)
            ] == [t["name"] for t in tools]
            yield verdict(
                "start",
                [] if same else [f"{name}: it lists other tools than {copy.formats[0]}"],
                f"{name}: starts as its manifest says",
            )
        except ServerError as error:
            yield Check("start", "fail", f"{name}: {error}")


def _sdk_client(copy: Installed, patience: float) -> Check:
    """The official client validates what it gets, as hosts do."""
    import anyio.from_thread

    async def connect() -> str:
        with anyio.fail_after(patience), open(os.devnull, "w") as quiet:
            async with sdk_client(copy.box.start(copy.launch()), "auto", quiet) as client:
                if client.server_capabilities.tools is not None:
                    await client.list_tools()
                return f"the official client connects with {client.protocol_version}"

    try:
        # In a thread of its own, as our caller may be running an event loop.
        with anyio.from_thread.start_blocking_portal() as portal:
            return Check("sdk-client", "pass", portal.call(connect))
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        return Check("sdk-client", "fail", copy.box.redact(f"the official client gave up: {error!r}"[:500]))


def _recording(box: Sandbox, launch: Launch, patience: float) -> Check:
    recorded, live = (box.archive.recording or {"replies": {}})["replies"], record(box, launch, patience)["replies"]
    asked = [(version, key) for version in live for key in {**recorded.get(version, {}), **live[version]}]
    faults = [key.split()[0] for version, key in asked if recorded.get(version, {}).get(key) != live[version].get(key)]
    advised = [f"the live reply to {method} differs from the recorded one" for method in faults]
    return verdict(
        "recording", advised + ['use start = "eager"'] * bool(faults), f"{len(asked)} replies match the live server"
    )


def _compare(folder: Path, archive: Archive, tools: list[Document], old_folder: Path) -> list[Check]:
    def shipped(root: Path) -> dict[str, bytes]:
        return {
            n: p.read_bytes() for n, p in published_files(root).items() if not n.startswith("bundle/") and p.is_file()
        }

    with install(old_folder) as old:
        before, now = old.box.archive.index, archive.index
        old_tools = declared_tools(old_folder) or list_tools(old.box, old.launch())
    changed = before.id != now.id or shipped(old_folder) != shipped(folder)
    stuck = [f"the content changed, but the version is still {now.version}, so hosts will not update"]
    major = int(now.version.partition(".")[0]) > int(before.version.partition(".")[0])
    breaks = list(breaking_changes(old_tools, tools))
    return [
        verdict(
            "version", stuck if changed and before.version == now.version else [], f"{before.version} to {now.version}"
        ),
        verdict(
            "compatibility",
            [*breaks, f"that needs a major version after {before.version}"] if breaks and not major else [],
            f"{len(breaks)} breaking changes, under a new major version"
            if breaks
            else "nothing that callers use is broken",
        ),
    ]


def schemas(plugin: str | os.PathLike[str] = ".", *, out: str | os.PathLike[str] = "schemas") -> list[Path]:
    """Start a built plugin, and write each tool's input and output schema into `out`."""
    with install(plugin) as copy:
        tools, index = list_tools(copy.box, copy.launch()), copy.box.archive.index
        homepage = next((m["homepage"] for m in read_manifests(copy.box.places.root).values() if "homepage" in m), "")
    found = schema_files(tools, index.name, index.version, homepage)
    files = {Path(out, name.removeprefix("schemas/")): render(name, schema) for name, schema in found.items()}
    publish(files)
    return list(files)

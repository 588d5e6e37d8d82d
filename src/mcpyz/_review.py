"""The checks of `verify` that read the plugin and run nothing."""

import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from ._errors import Error
from ._files import secret_kind
from ._folder import git_warnings, published_files, read_manifests, read_record
from ._installed import launch_of
from ._plugin import Document, Places
from ._reader import Archive
from ._report import Check, verdict
from ._session import field
from .hosts import FORMATS, MANIFESTS, formats_of

MAX_TOOLS = 15
_VENDOR_SDKS = {
    "anthropic",
    "openai",
    "google-genai",
    "google-generativeai",
    "mistralai",
    "cohere",
    "groq",
    "litellm",
    "xai-sdk",
}


def check_manifests(folder: Path, archive: Archive) -> Check:
    index, places = archive.index, Places(Path("ROOT"), Path("DATA"), Path("HOME"))
    try:
        manifests = read_manifests(folder)
        launches = {name: launch_of(name, manifests, index.name, places) for name in formats_of(manifests)}
        for name in launches:
            FORMATS[name].check(manifests, index.name)
    except Error as error:
        return Check("manifests", "fail", str(error))
    except (KeyError, TypeError, AttributeError) as error:
        return Check("manifests", "fail", f"a manifest is malformed: {error!r}")
    faults = [] if launches else ["there is none: give the folder that `mcpyz build` made"]
    path = f"bundle/{archive.path.name}"
    for name, launch in launches.items():
        if (launch.name, launch.version) != (index.name, index.version):
            faults.append(
                f"{name} says {launch.name} {launch.version}, but the archive is {index.name} {index.version}"
            )
        spellings = [f"ROOT/{path}", *([f"./{path}"] if launch.cwd == places.root else [])]
        at = next((at for at, arg in enumerate(launch.args) if arg in spellings), None)
        if at is None:
            faults.append(f"{name} does not start {path} from the plugin's root")
        elif len(passed := launch.args[at + 1 :]) != len(index.args) or any(
            a != b and "${" not in b for a, b in zip(passed, index.args, strict=True)
        ):
            faults.append(f"{name} passes {passed}, but the archive was built for {index.args}")
    return verdict("manifests", faults, f"{', '.join(launches)} and the archive agree")


def check_files(folder: Path, archive: Archive) -> list[Check]:
    files = published_files(folder) if any((folder / name).exists() for name in MANIFESTS) else {}
    links = [f"{name} is a symlink, which hosts drop or refuse" for name, path in files.items() if path.is_symlink()]
    plain = {name: path for name, path in files.items() if not path.is_symlink() and path != archive.path}
    kinds = {name: secret_kind(name, path.read_bytes()) for name, path in plain.items()}
    with zipfile.ZipFile(archive.path) as zipped:  # the build checked what it packed; this finds what was added
        indexed = {row.path for row in archive.contents.files}
        added = [m for m in zipped.infolist() if m.filename not in indexed and m.file_size < 1 << 20]
        kinds |= {
            f"{member.filename} in the archive": secret_kind(member.filename, zipped.read(member)) for member in added
        }
    checks = [
        verdict("symlinks", links, "none"),
        verdict(
            "credentials",
            [f"{name} is {kind}" for name, kind in kinds.items() if kind],
            "no environment file or private key",
        ),
    ]
    return checks + [
        Check("git", "advice", warning) for warning in git_warnings(archive.path) if read_record(folder).in_place
    ]


def advice(archive: Archive, tools: list[Document]) -> list[Check]:
    properties = {tool["name"]: field(tool, "inputSchema", "properties") or {} for tool in tools}
    findings = {
        "tools with no description": [tool["name"] for tool in tools if not tool.get("description")],
        "arguments with no description": [
            f"{tool}.{name}"
            for tool, found in properties.items()
            for name in found
            if not field(found, name, "description")
        ],
        "tools with no output schema": [tool["name"] for tool in tools if not tool.get("outputSchema")],
        f"more than {MAX_TOOLS} tools, which models choose among poorly": [str(len(tools))] * (len(tools) > MAX_TOOLS),
        "an LLM vendor's SDK is bundled, though the host already has a model": sorted(
            _VENDOR_SDKS & {canonicalize_name(package.name) for package in archive.contents.packages}
        ),
    }
    return [
        Check("design", "advice", f"{what}: {', '.join(found[:8])}{', ...' * (len(found) > 8)}")
        for what, found in findings.items()
        if found
    ]

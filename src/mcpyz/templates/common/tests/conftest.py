import tomllib
from pathlib import Path

import pytest

from mcpyz.testing import installed

ROOT = Path(__file__).parent.parent


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def plugin():
    """A fresh copy of the built plugin: a path with spaces, an empty data folder, no network."""
    name = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["name"]
    with installed(ROOT / "dist" / name) as copy:
        yield copy

"""Freeze a Python MCP server into a plugin that installs by copy and runs offline.

The names below and `mcpyz.testing` are the whole public interface. Nothing here prints or exits.
"""

from ._build import Built, Locked, build, lock
from ._errors import Error
from ._report import Check, Report
from ._verify import verify

__all__ = ["Built", "Check", "Error", "Locked", "Report", "build", "lock", "verify"]

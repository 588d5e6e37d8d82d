"""An MCP server with one tool, which measures a JSON document."""

"""The MCP server. Imports in this package are absolute, so `mcp` is always the SDK."""

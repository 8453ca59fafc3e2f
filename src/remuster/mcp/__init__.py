"""The MCP server, on the official SDK. It runs once per fleet, inside the supervisor."""

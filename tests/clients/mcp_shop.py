"""An MCP server. It serves HTTP on the socket whose descriptor it is given, and otherwise stdio."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


@server.tool(name="orders.lookup", annotations=ToolAnnotations(read_only_hint=True))
def lookup(order: str) -> dict[str, str]:
    """Find an order."""
    return {"order": order, "key": os.environ.get("SHOP_KEY", "none")}


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
async def refund(order: str, amount: float = 200) -> str:
    """Refund an order."""
    with Path("refunds").open("a") as file:
        file.write(f"{order}\n")
    if order == "CRASH":
        os._exit(1)
    if order == "SLOW":
        await asyncio.sleep(60)
    return "refunded"


if sys.argv[1:]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
else:
    server.run()

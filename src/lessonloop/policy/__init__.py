"""Pure decisions about tool calls."""

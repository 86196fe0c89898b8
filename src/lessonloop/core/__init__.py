"""Types, events, protocols and masking. No I/O."""

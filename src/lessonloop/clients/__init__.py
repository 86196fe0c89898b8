"""Other programs and services."""

"""The `lite-run` command: arguments in, text out."""

"""Makes the traces and profiles of a run, which a `Network` gives on request."""

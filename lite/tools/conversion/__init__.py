"""From a checkpoint to a dump that has been checked against the eager model."""

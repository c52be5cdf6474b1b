"""Opens compiled programs on a device, and runs them."""

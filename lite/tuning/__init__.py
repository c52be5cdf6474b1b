"""The tuning file. Pickles name this path."""

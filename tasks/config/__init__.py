"""Options, and their resolution against a lake's saved options."""

"""Tables to measurements."""

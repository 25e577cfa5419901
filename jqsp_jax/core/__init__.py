"""The values that hold measurements."""

"""One module per command, named after it, with a function `command`. Heavy imports stay inside that function."""

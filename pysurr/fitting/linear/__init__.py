"""The linear family: a sum of stable modes, fitted to the free-run error."""

"""The cases of commands.py, and how they are measured."""

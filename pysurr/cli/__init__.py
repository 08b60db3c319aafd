"""Parses arguments, calls the API and prints."""

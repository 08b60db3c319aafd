"""The code that runs inside a pythonfmu surrogate. It imports only NumPy and pythonfmu."""

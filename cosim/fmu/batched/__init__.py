"""Evaluates one FMU at many points in a single call: its outputs, derivatives, Jacobians and motion between them."""

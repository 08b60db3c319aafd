"""Trains any family's equations on their free-run error, by Levenberg-Marquardt with multiple shooting."""

"""What runs inside an adapter FMU. It is copied there, so it imports only itself and the standard library."""

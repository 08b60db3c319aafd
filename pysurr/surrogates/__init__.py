"""What a surrogate is, and one file of equations per family. `definition` says how to add one."""

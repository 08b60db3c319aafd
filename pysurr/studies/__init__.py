"""Published studies, reproduced through the public API. `demo` says how to add one."""

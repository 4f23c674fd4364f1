"""The public functions: `solve`, `path`, `select` and those on plain arrays."""

"""A learned value of beliefs, V̂, and one step of look-ahead on it. docs/optimum.md has the method."""

"""The one place where users' times, columns and records become arrays."""

"""Lakeside beside the JVM engines. docs/reference/benchmarks.md explains the method."""

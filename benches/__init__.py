"""Lakeside beside the JVM engines. docs/speed.md explains the method."""

"""Iceberg's REST and SQL catalogs, each a real implementation on loopback."""

"""Whole warehouses of both formats: `maintain`, its schedule, `verify` and the `storage` listing."""

import pytest

pytest.register_assert_rewrite("iceberg.formats", "iceberg.twin")

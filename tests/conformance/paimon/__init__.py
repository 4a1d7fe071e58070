"""Java Paimon as the judge of the Paimon procedures."""

import pytest

pytest.register_assert_rewrite("paimon.state", "paimon.trial", "paimon.random_history")

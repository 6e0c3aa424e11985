import pytest

pytest.register_assert_rewrite("tests.strategies.oracles", "tests.strategies.programs")

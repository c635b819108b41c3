"""Failed assertions in the modules of oracles show their operands, as those in tests do."""

import pytest

pytest.register_assert_rewrite("check_folds", "check_moves", "check_orders", "check_searches", "elements", "trial")

"""Batch jobs run on one core.

Their matrices are small, so further threads gain little. Beside a busy process, such as the daemon, those
threads spin while they wait for each other, and a fit takes several times as long.
"""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any


def one_thread() -> AbstractContextManager[Any]:
    return _pools("sklearn" in sys.modules).limit(limits=1)


@cache
def _pools(with_boosting: bool) -> Any:
    """The thread pools of the libraries that are loaded. scikit-learn brings one more."""
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

import pytest

from autograd.testing import DerivativeError, check_derivative


@pytest.fixture
def mistake():
    """Run a check that must fail for exactly one variable, and return that mistake."""

    def find(*args, check=check_derivative, **options):
        with pytest.raises(DerivativeError) as caught:
            check(*args, **options)
        [found] = caught.value.mistakes
        assert str(found) in str(caught.value)
        return found

    return find

import pytest

from tests.api.client import Api


@pytest.fixture
def api_for(token_client):
    return lambda user: Api(token_client(user))


@pytest.fixture
def api(api_for, administrator):
    return api_for(administrator)

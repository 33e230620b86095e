import client
import pytest


@pytest.fixture(scope="session")
def gpu():
    return client.use_gpu()

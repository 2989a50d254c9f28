import pytest

from devices import Emulator, Gpu
from host import Host


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use a GPU and CuPy, not the emulator")
    parser.addoption("--tool", default="target/debug/varwire", help="a build of varwire")


@pytest.fixture(scope="session")
def device(request, tmp_path_factory):
    if request.config.getoption("--gpu"):
        return Gpu()
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture
def host(request):
    return Host(request.config.getoption("--tool"))

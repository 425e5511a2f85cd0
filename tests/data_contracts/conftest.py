import pytest

from tests.data_contracts.parsing import WAVE_SCRIPT
from tests.support.exports import build_huawei_table, build_si_table


@pytest.fixture(scope="session")
def si_table():
    return build_si_table(WAVE_SCRIPT)


@pytest.fixture(scope="session")
def short_si_table():
    return build_si_table([("wave", 20)])


@pytest.fixture(scope="session")
def huawei_table():
    return build_huawei_table(WAVE_SCRIPT)

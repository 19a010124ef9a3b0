"""The retention backtest predicts what the real sweep and recorder do to the same history."""

import pytest

from ebbing import DecayParams
from tests.backtest import tenants

pytestmark = pytest.mark.one_level

FAST = DecayParams(lambda_=0.06, mu=0.12)


@pytest.fixture(scope="module", params=[0, 1])
def history(request):
    return tenants.history(tenants.HABITS | tenants.ODD_HABITS, days=130, seed=request.param)


@pytest.fixture(scope="module")
def service(history):
    return tenants.Service(history)


def test_it_predicts_the_default_sweep(history, service):
    real = service.swept(DecayParams())
    for tenant in tenants.HABITS:
        predicted = tenants.replayed(history, DecayParams(), tenant)
        assert predicted.stored == pytest.approx(real[tenant].stored, abs=0.04), tenant
        assert predicted.lost == pytest.approx(real[tenant].lost, abs=0.02), tenant
    by_calendar = tenants.replayed(history, DecayParams(), "holidays", idle_days=None)
    assert by_calendar.lost > real["holidays"].lost + 0.04
    # What the replay leaves out only makes the real sweep keep more.
    for tenant in tenants.ODD_HABITS:
        predicted = tenants.replayed(history, DecayParams(), tenant)
        assert predicted.stored < real[tenant].stored, tenant
        assert predicted.lost >= real[tenant].lost, tenant


def test_it_is_exact_by_the_calendar_with_the_brakes_released(history, service):
    real = service.swept(FAST, idle_days=None, max_evict_fraction=1)
    for tenant in real:
        predicted = tenants.replayed(history, FAST, tenant, idle_days=None)
        assert predicted == pytest.approx(real[tenant], abs=1e-9), tenant

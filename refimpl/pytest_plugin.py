"""A pytest plugin: the fixture `refimpl_device`, and whole reports under failed assertions.

pytest loads this into every run of every project, so it imports nothing heavy until it is used.
"""

import sys
import traceback
from collections.abc import Generator

import pytest

_DEVICES = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("refimpl").addoption(
        "--refimpl-device",
        action="append",
        default=[],
        metavar="API[:TEXT]",
        help="run refimpl_device tests on this device, not on all that are found; repeatable",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "refimpl_api(*apis): give refimpl_device only devices of these APIs"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "refimpl_device" not in metafunc.fixturenames:
        return
    from refimpl import devices
    from refimpl.device_kinds import DEVICE_KINDS
    from refimpl.errors import unknown

    config = metafunc.config
    if _DEVICES not in config.stash:
        config.stash[_DEVICES] = config.getoption("refimpl_device") or devices()
    marker = metafunc.definition.get_closest_marker("refimpl_api")
    apis = marker.args if marker else DEVICE_KINDS
    named = [name.partition(":")[0].lower() for name in config.stash[_DEVICES]]
    for api in (*apis, *named):
        if api not in DEVICE_KINDS:
            pytest.fail(str(unknown("API", api, DEVICE_KINDS)), pytrace=False)
    chosen = [name for name, api in zip(config.stash[_DEVICES], named, strict=True) if api in apis]
    drivers = [name for name, kind in DEVICE_KINDS.items() if kind.is_driver]
    reason = f"no {' or '.join(apis if marker else drivers)} device; `refimpl list` says why"
    nothing = pytest.param(None, id="no-device", marks=pytest.mark.skip(reason=reason))
    metafunc.parametrize("refimpl_device", chosen or [nothing], indirect=True)


@pytest.fixture
def refimpl_device(request: pytest.FixtureRequest) -> str:
    """Runs a test once for each available device, as a name for `refimpl.run(device=...)`."""
    return str(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the reports behind a failed `assert report.passed`, which pytest would abbreviate."""
    outcome = yield
    failure = call.excinfo.value if call.excinfo else None
    if isinstance(failure, AssertionError) and "refimpl.judge" in sys.modules:
        from refimpl.judge.results import Result
        from refimpl.render import render_report

        *_, (frame, _) = traceback.walk_tb(failure.__traceback__)
        results = {id(each): each for each in frame.f_locals.values() if isinstance(each, Result)}
        for result in results.values():
            text = render_report(result)
            if not result.passed and text not in str(failure):
                outcome.sections.append(("refimpl report", text))
    return outcome

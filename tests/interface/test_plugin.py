def test_the_fixture_runs_once_for_each_device(pytester, monkeypatch):
    monkeypatch.setattr("refimpl.devices", lambda: ["opencl:one", "opencl:two"])
    pytester.makepyfile(
        """
        import pytest

        def test_any(refimpl_device):
            assert refimpl_device.startswith(("opencl:", "interp"))

        @pytest.mark.refimpl_api("vulkan")
        def test_shader(refimpl_device):
            raise AssertionError
        """
    )
    pytester.runpytest_inprocess().assert_outcomes(passed=2, skipped=1)
    pytester.runpytest_inprocess("--refimpl-device", "interp").assert_outcomes(passed=1, skipped=1)
    pytester.runpytest_inprocess("--refimpl-device", "opencll").assert_outcomes(errors=1)


def test_a_failed_assertion_shows_the_whole_report(pytester):
    pytester.makepyfile(
        """
        import refimpl

        def test_kernel():
            assert refimpl.compare("tanh", [50.0], [float("nan")]).passed
        """
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*refimpl report*", "FAIL  tanh f32*", "*NaN at x = 50 *"])

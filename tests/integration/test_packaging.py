"""Each way of installing, outside the checkout, with the dependencies that are already here."""

import shutil
import subprocess

import pytest

from tests.support import ROOT, python, require

pytestmark = [pytest.mark.packaging, pytest.mark.slow]


@pytest.fixture
def clone(tmp_path):
    require("build", "build.env")  # The folder that `pip install .` leaves passes for "build".
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    shutil.copy(ROOT / "examples" / "quickstart.py", tmp_path)
    return tmp_path / "clone"


def install_and_run(source, folder, **env):
    python(
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-cache-dir",
        "--target",
        folder / "site",
        source,
        env=env,
    )
    options = {"cwd": folder, "env": {"PYTHONPATH": str(folder / "site")}}
    assert (folder / "site" / "torchrecords" / "py.typed").exists()
    # An editable install's finder would supply the checkout's extension where this one has none.
    program = (
        "import runpy, sys\n"
        "sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in repr(f)]\n"
        "import torchrecords; print(torchrecords.__file__)\n"
        "runpy.run_path('quickstart.py', run_name='__main__')"
    )
    result = python("-c", program, **options)
    assert str(folder / "site") in result.stdout
    assert "held-out accuracy" in result.stdout
    assert (
        "usage: torchrecords"
        in python(folder / "site" / "bin" / "torchrecords", "--help", **options).stdout
    )
    return result


def test_a_wheel_built_from_the_sdist_runs_the_quickstart_on_the_c_kernels(clone, tmp_path):
    python("-m", "build", "--outdir", tmp_path / "dist", clone)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert "abi3" in wheel.name or "cp310-cp310" in wheel.name
    assert "native kernels" in install_and_run(wheel, tmp_path).stdout


def test_an_install_with_no_compiler_works_and_warns_once(clone, tmp_path):
    result = install_and_run(clone, tmp_path, CC="/no/such/compiler")
    assert "python kernels" in result.stdout
    assert result.stderr.count("much slower") == 1

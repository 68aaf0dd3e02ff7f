import pytest

CODE = """import os, sys
from tcoh.cli.main import main
main(["configs"])
from tcoh.features.encoder import usable_cores
print(usable_cores(), os.environ["PJRT_NPROC"], os.environ["OPENBLAS_NUM_THREADS"])"""
QUOTA = "import joblib.externals.loky.backend.context as found; found._cpu_count_cgroup = lambda _: 1\n"


@pytest.mark.parametrize(
    ("variables", "expected"), [({}, "1 1 1"), ({"NPROC": "3", "OPENBLAS_NUM_THREADS": "2"}, "1 3 2")]
)
def test_threads_keep_to_a_containers_quota_unless_the_user_has_set_them(as_user, variables, expected):
    forget = (
        "import os; [os.environ.pop(name, 0) for name in ('PJRT_NPROC', 'NPROC', 'OPENBLAS_NUM_THREADS')]\n"
    )
    code = f"{forget}os.environ.update({variables})\n{QUOTA}{CODE}"
    assert as_user("-c", code).stdout.splitlines()[-1] == expected

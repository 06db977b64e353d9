"""The jobs for GitHub Actions and GitLab: their schemas, and their shell steps with real cosign.

No runner takes part, so neither the actions nor the exchange of an OIDC token are run.
"""

import sys

import pytest
from containers import oci_layout, tar
from harness import FOREIGN, GOOD, INPUTS, PROGRAM, ROOT, need
from kms import AwsKmsStandIn, Vault
from ruamel.yaml import YAML
from sarif import Log

GITHUB_FILE, GITLAB_FILE = ROOT / "packaging/github-actions.yml", ROOT / "packaging/gitlab-ci.yml"
GITHUB, GITLAB = (YAML(typ="safe").load(file) for file in (GITHUB_FILE, GITLAB_FILE))


@pytest.fixture(scope="module", params=[Vault, AwsKmsStandIn])
def kms(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("kms")) as service:
        yield service


@pytest.fixture
def checkout(cuwarden, kms):
    """A repository with a baseline, and a runner that has nothing of this machine's environment."""
    cosign = need(INPUTS / "cosign/bin/cosign", "cosign")
    cuwarden.scan(GOOD).succeeded()
    cuwarden.env = {
        "PATH": f"{PROGRAM.parent}:{cosign.parent}:/usr/bin:/bin",
        **dict.fromkeys(["HOME", "TMPDIR"], str(cuwarden.folder)),
        # The key service is no proxy, so a request for any other host fails on loopback.
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], f"http://{kms.address}"),
        "AWS_EC2_METADATA_DISABLED": "true",
        **kms.env,
        "KMS_KEY": kms.key,
        "IMAGE": "image.tar",
    }
    return cuwarden


def build_image(checkout, module):
    checkout.write("image.tar", tar(oci_layout([{"op.so": b"host code" + module.read_bytes()}])))


def run_github_job(checkout, name):
    steps = [step["run"] for step in GITHUB["jobs"][name]["steps"] if "run" in step]
    return checkout.plain(["sh", "-ec", "\n".join(steps)], env=GITHUB["env"] | checkout.env)


def run_gitlab_job(checkout, name):
    job = GITLAB[name]
    tokens = dict.fromkeys(job.get("id_tokens", []), "only-for-tests")
    env = GITLAB["variables"] | job.get("variables", {}) | tokens | checkout.env
    return checkout.plain(["bash", "-eo", "pipefail", "-c", "\n".join(job["script"])], env=env)


def check_signed(checkout, baseline="train.baseline"):
    """As an agent would, with the public key that an operator got from the key service."""
    command = ["cosign", "public-key", "--key", checkout.env["KMS_KEY"]]
    checkout.write("trust.pem", checkout.plain(command).succeeded().out)
    checkout("verify", GOOD, "--baseline", baseline, "--trust", "trust.pem").succeeded()


@pytest.mark.parametrize(
    ("schema", "file", "key"),
    [("github-workflows", GITHUB_FILE, "runs-on:"), ("gitlab-ci", GITLAB_FILE, "sarif:")],
)
def test_the_jobs_fit_their_schemas(cuwarden, schema, file, key):
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}"]
    cuwarden.plain([*check, file]).succeeded()
    misspelt = cuwarden.write("misspelt.yml", file.read_text().replace(key, "x" + key))
    refused = cuwarden.plain([*check, misspelt])
    assert refused.status == 1 and "Schema validation errors" in refused.out


def test_github_actions(checkout):
    upload = GITHUB["jobs"]["verify"]["steps"][-1]
    report = checkout.folder / upload["with"]["sarif_file"]
    build_image(checkout, FOREIGN)
    assert run_github_job(checkout, "verify").status == 1
    assert Log(report.read_text()).places == [("mining-traits", "image.tar")]

    build_image(checkout, GOOD)
    run_github_job(checkout, "verify").succeeded()
    assert Log(report.read_text()).results == []
    run_github_job(checkout, "sign").succeeded()
    check_signed(checkout)


def test_gitlab(checkout):
    report = checkout.folder / GITLAB["gpu-code-report"]["artifacts"]["reports"]["sarif"]
    for module, rules in [(None, ["failed"]), (FOREIGN, ["mining-traits"]), (GOOD, [])]:
        if module:
            build_image(checkout, module)
        run_gitlab_job(checkout, "gpu-code-report").succeeded()
        assert [result.rule for result in Log(report.read_text()).results] == rules
        assert run_gitlab_job(checkout, "gpu-code-gate").status == (1 if rules else 0)
    run_gitlab_job(checkout, "gpu-code-sign").succeeded()
    check_signed(checkout)


def test_the_script_for_any_ci_signs_with_a_kms(checkout, kms):
    job = [ROOT / "packaging/ci-job", "image.tar", "train"]
    build_image(checkout, GOOD)
    checkout.plain([*job, 1, 1, kms.key]).succeeded()
    check_signed(checkout, "train-1.baseline")

    build_image(checkout, FOREIGN)
    assert checkout.plain([*job, 2, 1, kms.key, "train-1.baseline"]).status == 1
    assert not (checkout.folder / "train-2.baseline.sig").exists()


@pytest.mark.parametrize("kms", [Vault], indirect=True)
def test_a_key_that_no_agent_accepts_fails_the_job(checkout, kms):
    kms.post("transit/keys/other", type="ecdsa-p384")
    key = checkout.env["KMS_KEY"] = "hashivault://other"
    build_image(checkout, GOOD)
    for refused in (
        run_github_job(checkout, "sign"),
        run_gitlab_job(checkout, "gpu-code-sign"),
        checkout.plain([ROOT / "packaging/ci-job", "image.tar", "train", 1, 1, key]),
    ):
        assert refused.status == 2 and "P-256" in refused.summary

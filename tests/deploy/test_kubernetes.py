"""The manifests, against a real API server and controllers. There is no node, so no pod runs."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest
from harness import FARPOOLD, ROOT, wait_until
from host import try_command, run_in_background, find_free_address, run_command

PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]
CONTROLLERS = "statefulset,serviceaccount,disruption,endpointslice"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    if all(map(shutil.which, PROGRAMS)):
        return dict(os.environ)
    if not shutil.which("micromamba"):
        pytest.skip(f"needs {', '.join(PROGRAMS)} in PATH, or micromamba to fetch them")
    prefix = tmp_path_factory.mktemp("conda") / "env"
    packages = ["etcd", "kubernetes-server", "kubernetes-client"]
    run_command("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
    return {**os.environ, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def cluster(env, tmp_path_factory):
    """The environment in which kubectl reaches a control plane on loopback."""
    directory = tmp_path_factory.mktemp("cluster")
    env = {**env, "KUBECONFIG": f"{directory}/config", "HOME": str(directory)}
    client, peer = f"http://{find_free_address()}", f"http://{find_free_address()}"
    api = find_free_address()
    secret = os.urandom(16).hex()
    (directory / "tokens").write_text(f"{secret},admin,admin,system:masters\n")
    run_command(*"openssl ecparam -name prime256v1 -genkey -out account.key".split(), cwd=directory)
    for setting in (
        f"set-cluster test --server=https://{api} --insecure-skip-tls-verify",
        f"set-credentials admin --token={secret}",
        "set-context test --cluster=test --user=admin --namespace=farpool",
        "use-context test",
    ):
        run_command("kubectl", "config", *setting.split(), env=env)

    with contextlib.ExitStack() as stack:

        def start_program(command):
            log = stack.enter_context(open(directory / f"{command.split()[0]}.log", "w"))
            options = dict(cwd=directory, env=env, stdout=log, stderr=subprocess.STDOUT)
            stack.enter_context(run_in_background(*command.split(), **options))

        start_program(
            f"""etcd --listen-client-urls={client} --advertise-client-urls={client}
            --listen-peer-urls={peer} --unsafe-no-fsync"""
        )
        start_program(
            f"""kube-apiserver --etcd-servers={client} --secure-port={api.split(':')[1]}
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --cert-dir=certs --token-auth-file=tokens --service-account-issuer=test
            --service-account-key-file=account.key --service-account-signing-key-file=account.key"""
        )
        wait_until(lambda: try_command("kubectl", "get", "--raw=/readyz", env=env).returncode == 0)
        start_program(
            f"""kube-controller-manager --kubeconfig=config --secure-port=0 --leader-elect=false
            --controllers={CONTROLLERS}"""
        )
        strict_flags = ["--validate=strict", "--warnings-as-errors"]
        run_command("kubectl", "apply", *strict_flags, "-k", ROOT / "deploy/kubernetes", env=env)
        yield env


def get_object(cluster, *selector):
    return json.loads(run_command("kubectl", "get", *selector, "-ojson", env=cluster))


@pytest.fixture(scope="module")
def pods(cluster):
    wait_until(lambda: len(get_object(cluster, "pods")["items"]) == 3)
    return get_object(cluster, "pods")["items"]


def test_each_replica_is_admitted_with_its_own_volume(cluster, pods):
    claims = [claim["metadata"]["name"] for claim in get_object(cluster, "pvc")["items"]]
    assert claims == [f"state-{pod['metadata']['name']}" for pod in pods]


def test_the_namespace_enforces_the_restricted_level(cluster, pods):
    process = try_command(*"kubectl run pod --image=farpool --dry-run=server".split(), env=cluster)
    assert process.returncode and 'violates PodSecurity "restricted' in process.stderr


def test_the_service_and_the_disruption_budget_select_the_replicas(cluster, pods):
    service = get_object(cluster, "service/farpool")["spec"]
    assert service["clusterIP"] == "None" and service["publishNotReadyAddresses"]
    assert service["selector"].items() <= pods[0]["metadata"]["labels"].items()
    wait_until(lambda: get_object(cluster, "pdb/farpool")["status"]["expectedPods"] == 3)


def test_the_client_configuration_names_every_pod(cluster, pods):
    servers = get_object(cluster, "configmap/farpool-client")["data"]["FARPOOL_SERVER"]
    assert servers.split(",") == [
        "{spec[hostname]}.{spec[subdomain]}.{metadata[namespace]}.svc:7477".format(**pod)
        for pod in pods]


def test_new_keys_form_the_secret_that_the_pods_mount(cluster, pods, tmp_path):
    (name,) = [v["secret"]["secretName"] for v in pods[0]["spec"]["volumes"] if "secret" in v]
    keys = tmp_path / "keys"
    run_command(FARPOOLD, "--init-keys", keys)
    (keys / "admin.token").unlink()
    run_command("kubectl", "create", "secret", "generic", name, f"--from-file={keys}", env=cluster)
    assert set(get_object(cluster, "secret", name)["data"]) == {"server.key", "admin.pub"}

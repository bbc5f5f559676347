"""The files in infra/, checked by their own tools, and Compose's services run as plain processes."""

import datetime as dt
import io
import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from importlib.metadata import requires
from pathlib import Path

import httpx
import kubernetes_validate
import pyarrow.parquet as pq
import pytest
import s3fs
import yaml
from distributed import Client, Security
from distributed.system import MEMORY_LIMIT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pulsecheck_core.config.loading import load_config
from pulsecheck_core.formats.parquet import serialise_tape
from tests.jobs import day
from tests.servers import BIN, ROOT, find_free_port, is_listening, require_programs, run_process, wait_until


@pytest.fixture
def infra(tmp_path):
    require_programs("openssl")
    directory = shutil.copytree(ROOT / "infra", tmp_path / "infra", ignore=shutil.ignore_patterns(".env", "secrets"))
    subprocess.run([directory / "make-secrets"], cwd=directory, check=True)
    return directory


def compose(directory):
    require_programs("docker-compose")
    env = {"PATH": os.environ["PATH"]}
    return subprocess.run(
        ["docker-compose", "config", "--format=json"], cwd=directory, env=env, capture_output=True, text=True
    )


def find_dependencies(root, *, gpu_torch):
    """The names of all that the requirement `root` needs, from the installed packages' metadata."""
    pending, visited = [Requirement(root)], set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                # PyTorch's CPU build lacks the dependencies that its default build has on Linux.
                environment = {"extra": extra} | ({} if gpu_torch or name != "torch" else {"platform_system": ""})
                children = map(Requirement, requires(name) or ())
                pending += [child for child in children if not child.marker or child.marker.evaluate(environment)]
    return {name for name, _ in visited} - {"pulsecheck"}


def test_each_image_installs_its_dependencies_and_cpu_installs_no_gpu_package():
    dockerfile = (ROOT / "infra/Dockerfile").read_text()
    assert re.search(rf"FROM python:{(ROOT / '.python-version').read_text().strip()}\.\d+-slim", dockerfile)
    (gpu_pattern,) = re.findall(r"grep -Ev '(.*?)'", dockerfile)
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    cuda_image = {Requirement(line).name for line in lines}
    cpu_image = {Requirement(line).name for line in lines if not re.search(gpu_pattern, line)}
    assert find_dependencies("pulsecheck", gpu_torch=False) <= cpu_image
    assert find_dependencies("pulsecheck[cuda]", gpu_torch=True) <= cuda_image
    gpu_packages = find_dependencies("pulsecheck[cuda]", gpu_torch=True) - find_dependencies(
        "pulsecheck", gpu_torch=False
    )
    assert not gpu_packages & cpu_image


def test_compose_has_no_default_password_and_publishes_only_on_loopback(infra):
    services = json.loads(compose(infra).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    (infra / ".env").unlink()
    assert "run ./make-secrets" in compose(infra).stderr


def build_manifests(infra):
    """Return the objects by kind and name, and the spec of each pod."""
    require_programs("kubectl")
    built = subprocess.run(["kubectl", "kustomize", infra], check=True, capture_output=True).stdout
    objects = {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(built)}
    cluster, gpu = objects["DaskCluster", "pulsecheck"]["spec"], objects["DaskWorkerGroup", "pulsecheck-gpu"]["spec"]
    pods = {"scheduler": cluster["scheduler"], "worker": cluster["worker"], "gpu": gpu["worker"]}
    pods["nightly"] = objects["Deployment", "nightly"]["spec"]["template"]
    return objects, {name: pod["spec"] for name, pod in pods.items()}


def test_kubernetes_manifests_fit_their_schemas_and_name_only_what_exists(infra):
    """The Dask operator's schemas embed Kubernetes's PodSpec and ServiceSpec, so those are validated as such."""
    objects, pods = build_manifests(infra)
    cluster, gpu = objects["DaskCluster", "pulsecheck"]["spec"], objects["DaskWorkerGroup", "pulsecheck-gpu"]["spec"]
    assert {name: set(part) for name, part in cluster.items()} == {
        "scheduler": {"spec", "service"},
        "worker": {"replicas", "spec"},
    }
    assert (set(gpu), set(gpu["worker"])) == ({"cluster", "worker"}, {"replicas", "spec"})
    specs = [*(("Pod", pod) for pod in pods.values()), ("Service", cluster["scheduler"]["service"])]
    embedded = [{"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec} for kind, spec in specs]
    for item in (*embedded, *(item for (kind, _), item in objects.items() if not kind.startswith("Dask"))):
        kubernetes_validate.validate(item, kubernetes_validate.latest_version(), strict=True)
    for pod in pods.values():
        (tls, config), (container,) = pod["volumes"], pod["containers"]
        assert set(objects["Secret", tls["secret"]["secretName"]]["data"]) == {"ca.pem", "cluster.pem", "cluster.key"}
        assert "dask.yaml" in objects["ConfigMap", config["configMap"]["name"]]["data"]
        assert ("ServiceAccount", pod["serviceAccountName"]) in objects
        assert "@sha256:" in container["image"]
        assert container.keys() & {"livenessProbe", "readinessProbe"}
        assert not any("/run" in mount["mountPath"] for mount in container["volumeMounts"])
    assert load_config(infra / "pulsecheck.toml").scheduler == pods["worker"]["containers"][0]["env"][1]["value"]


def test_kubernetes_commands_make_a_cluster_that_answers_its_probes(infra, tmp_path):
    containers = {name: pod["containers"][0] for name, pod in build_manifests(infra)[1].items()}
    port = find_free_port()
    replacements = {"pulsecheck-scheduler": "127.0.0.1", "0.0.0.0": "127.0.0.1", "8786": str(port)}
    replacements |= {
        "8787": str(find_free_port()),
        "/etc/pulsecheck-tls": f"{infra}/secrets",
        "/etc/pulsecheck": str(infra),
    }

    def localise(text):
        return re.sub("|".join(map(re.escape, replacements)), lambda match: replacements[match[0]], str(text))

    (infra / "dask.yaml").write_text(localise((infra / "dask.yaml").read_text()))
    with ExitStack() as stack:
        for name in ("scheduler", "worker", "gpu"):
            replacements |= {"8788": str(find_free_port()), "$(DASK_WORKER_NAME)": name}
            program, *arguments = map(localise, containers[name]["args"])
            env = {variable["name"]: localise(variable["value"]) for variable in containers[name]["env"]}
            stack.enter_context(run_process(BIN / program, *arguments, log=tmp_path / f"{name}.log", env=env))
            probe = containers[name]["livenessProbe"]["httpGet"]
            assert containers[name]["startupProbe"]["httpGet"] == probe
            wait_until(partial(is_listening, int(localise(probe["port"]))))
            with httpx.Client(base_url=localise(f"http://127.0.0.1:{probe['port']}"), trust_env=False) as http:
                paths = (probe["path"], "/metrics", "/json/identity.json", "/status")
                assert [http.get(path, timeout=60).status_code for path in paths] == [200, 404, 404, 404]
        program, *arguments = map(localise, containers["nightly"]["readinessProbe"]["exec"]["command"])
        subprocess.run([BIN / program, *arguments], check=True)
        files = {"tls_ca_file": "ca.pem", "tls_client_cert": "cluster.pem", "tls_client_key": "cluster.key"}
        security = Security(require_encryption=True, **{key: f"{infra}/secrets/{name}" for key, name in files.items()})
        client = stack.enter_context(Client(f"tls://127.0.0.1:{port}", security=security, set_as_default=False))
        client.wait_for_workers(2, 90)
        workers = client.scheduler_info()["workers"].values()
        assert {worker["name"]: worker["resources"] for worker in workers} == {"worker": {}, "gpu": {"GPU": 1}}
        for worker in workers:
            pod_limit = int(containers[worker["name"]]["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
            assert worker["memory_limit"] == min(pod_limit, MEMORY_LIMIT)


def test_scheduled_run_fills_the_lake(infra, tmp_path):
    """Prefect on PostgreSQL, a scheduler and two workers on TLS, S3 and `serve`, as compose.yaml starts them."""
    require_programs("weed", "initdb", "postgres")
    services = json.loads(compose(infra).stdout)["services"]
    ports = {number: find_free_port() for number in (5432, 4200, 8333, 8786)}
    hosts = {"postgres": 5432, "prefect": 4200, "s3": 8333, "pulsecheck-scheduler": 8786}
    here = {f"{host}:{number}": f"127.0.0.1:{ports[number]}" for host, number in hosts.items()}
    here |= {"127.0.0.1:4200": f"127.0.0.1:{ports[4200]}", "port=8333": f"port={ports[8333]}"}
    here |= {"0.0.0.0": "127.0.0.1", "/etc/pulsecheck-tls": f"{infra}/secrets", "/etc/pulsecheck": str(infra)}
    here |= {"=/data": f"={tmp_path}", "/home/pulsecheck": str(tmp_path)}

    def localised(text):
        for there, local in here.items():
            text = text.replace(there, local)
        return str(ports[int(text)]) if text in map(str, ports) else text

    for name in ("dask.yaml", "pulsecheck.toml"):
        text = localised((infra / name).read_text())
        (infra / name).write_text(
            text.replace("0 20 * * *", "* * * * * */10").replace("XNAS", "24/7").replace("= 10", "= 2")
        )
    env = {name: {k: localised(v) for k, v in service["environment"].items()} for name, service in services.items()}
    (tmp_path / "flows").mkdir()
    for module in ("tasks.py", "flows/__init__.py"):
        (tmp_path / module).write_text("raise ImportError('this is the user\\'s own module')")

    with ExitStack() as stack:

        def start(name, *more):
            command = [localised(word) for word in (services[name].get("entrypoint") or []) + services[name]["command"]]
            path = {"PATH": f"{BIN}:{os.environ['PATH']}", "PREFECT_HOME": str(tmp_path / name)}
            return stack.enter_context(run_process(*command, *more, log=tmp_path / f"{name}.log", env=env[name] | path))

        start_postgres(stack, env["postgres"], ports[5432])
        start("prefect")
        start(
            "s3",
            *(
                f"-{part}.port{grpc}={find_free_port()}"
                for part in ("master", "volume", "filer")
                for grpc in ("", ".grpc")
            ),
            f"-s3.port.grpc={find_free_port()}",
        )
        start("pulsecheck-scheduler")
        for _ in range(services["worker"]["deploy"]["replicas"]):
            start("worker")
        wait_until(lambda: is_listening(ports[8333]) and is_listening(ports[4200]))
        keys = env["worker"]
        s3 = s3fs.S3FileSystem(
            endpoint_url=keys["AWS_ENDPOINT_URL"],
            key=keys["AWS_ACCESS_KEY_ID"],
            secret=keys["AWS_SECRET_ACCESS_KEY"],
            use_listings_cache=False,
        )
        s3.mkdir("pulsecheck")
        today = dt.datetime.now(dt.UTC).date()
        for date in (today - dt.timedelta(days=1), today):  # Today's is due only if the test runs past midnight.
            s3.pipe(f"pulsecheck/history/AAA_{date}.parquet", bytes(serialise_tape(day("AAA", date))))
        start("nightly")

        url, login = env["nightly"]["PREFECT_API_URL"], env["nightly"]["PREFECT_API_AUTH_STRING"]
        api = stack.enter_context(httpx.Client(base_url=url, auth=tuple(login.split(":")), trust_env=False, timeout=60))

        def ended():
            runs = api.post("/flow_runs/filter", json={}).json()
            return [run for run in runs if run["state_type"] in ("COMPLETED", "FAILED", "CRASHED")]

        run = wait_until(ended, 240)[0]
        assert run["state_type"] == "COMPLETED", (tmp_path / "nightly.log").read_text()
        assert run["auto_scheduled"]
        due = dt.datetime.fromisoformat(run["expected_start_time"]).date() - dt.timedelta(days=1)
        summary = pq.ParquetFile(io.BytesIO(s3.cat(f"pulsecheck/lake/summary/{due}.parquet"))).read()
        assert summary["runs"].to_pylist() == [2] * 21
        (artifact,) = api.post("/artifacts/latest/filter", json={}).json()
        assert artifact["key"] == "pulsecheck-summary"
        assert json.loads(artifact["data"])[0]["simulator"] == "abm"

        assert httpx.post(f"{url}/flow_runs/filter", json={}, trust_env=False).status_code == 401
        assert httpx.get(f"{keys['AWS_ENDPOINT_URL']}/pulsecheck/lake/lake.json", trust_env=False).status_code == 403
        message = [json.dumps(run), api.post("/logs/filter", json={}).text]
        message += [(tmp_path / f"{name}.log").read_text() for name in ("nightly", "worker", "pulsecheck-scheduler")]
        message += [data.decode("latin-1") for data in s3.cat(s3.find("pulsecheck/lake")).values()]
        for secret in (keys["AWS_SECRET_ACCESS_KEY"], login.split(":")[1]):
            assert not any(secret in text for text in message)


def start_postgres(stack, env, port):
    """What the PostgreSQL image does with its environment. It refuses to run as root."""
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    (directory / "password").write_text(env["POSTGRES_PASSWORD"])
    if user:
        shutil.chown(directory, "nobody")
    name, data = env["POSTGRES_USER"], directory / "data"
    login = (f"--username={name}", f"--pwfile={directory}/password", "--auth=scram-sha-256")
    subprocess.run(
        ["initdb", *login, "--no-sync", "-E", "UTF8", data], check=True, cwd=directory, capture_output=True, **user
    )
    create = f"create database {name}".encode()
    subprocess.run(
        ["postgres", "--single", "-D", data, "postgres"],
        input=create,
        check=True,
        cwd=directory,
        capture_output=True,
        **user,
    )
    stack.enter_context(
        run_process(
            "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", directory, log=directory / "log", **user
        )
    )
    wait_until(lambda: is_listening(port))


def test_prefect_yaml_deploys(prefect, tmp_path):
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.flows import load_flow_from_entrypoint
    from prefect.workers.process import ProcessWorker

    with get_client(sync_client=True) as client:
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(WorkPoolCreate(name="pulsecheck", type="process", base_job_template=template))
        command = (BIN / "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", ROOT / "infra/prefect.yaml")
        with run_process(
            *command, log=tmp_path / "log", env=prefect | {"PULSECHECK_CONFIG": "s3://b/c.toml"}
        ) as deploy:
            assert deploy.wait(120) == 0, (tmp_path / "log").read_text()
        for name in ("nightly", "backfill", "sweep"):
            deployment = client.read_deployment_by_name(f"pulsecheck-{name}/{name}")
            assert deployment.parameters == {"config": "s3://b/c.toml"}
            assert load_flow_from_entrypoint(deployment.entrypoint).name == f"pulsecheck-{name}"

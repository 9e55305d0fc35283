import os
import socket
from unittest.mock import Mock

import jax
import pytest

from paddlejax import distributed
from paddlejax.distributed import _environment, _join
from tests.support import processes

TWO = {"PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "2"}
ENDPOINTS = {"PADDLE_TRAINER_ENDPOINTS": "127.0.0.1:6170,127.0.0.1:6171"}
SLURM_JOB = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
SLURM_STEP = {**SLURM_JOB, "SLURM_STEP_NODELIST": "node[1-4]"}
OPEN_MPI_5 = {
    "OMPI_COMM_WORLD_SIZE": "2",
    "OMPI_COMM_WORLD_RANK": "0",
    "OMPI_COMM_WORLD_LOCAL_RANK": "0",
}
OPEN_MPI_4 = {**OPEN_MPI_5, "OMPI_MCA_orte_hnp_uri": "4096.0;tcp://127.0.0.1:34911"}


@pytest.fixture
def join(monkeypatch):
    """What `jax.distributed.initialize` is asked under these variables. No socket may open."""
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setattr(socket, "getaddrinfo", None)
    for name in filter(processes.is_launcher_variable, list(os.environ)):
        monkeypatch.delenv(name)

    def join(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        distributed.init_parallel_env()
        return calls

    return join


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"PADDLE_TRAINER_ID": "", "PADDLE_MASTER": " "},
        {"PADDLE_TRAINER_ID": "0", "PADDLE_TRAINERS_NUM": "1", "PADDLE_MASTER": "127.0.0.1:6170"},
        {"PADDLE_TRAINERS_NUM": "1", **SLURM_STEP},
        SLURM_JOB,
        {**SLURM_STEP, "SLURM_NTASKS": "1"},
        {**SLURM_STEP, "SLURM_STEP_NUM_TASKS": "1"},
        {**SLURM_STEP, "PADDLEJAX_CLUSTER": "none"},
        {"OMPI_COMM_WORLD_SIZE": "1"},
        {"TPU_WORKER_HOSTNAMES": "localhost"},
    ],
)
def test_a_process_alone_does_nothing(join, variables):
    assert join(variables) == []
    assert (distributed.get_rank(), distributed.get_world_size()) == (0, 1)


@pytest.mark.parametrize(
    ("variables", "address", "is_loopback"),
    [
        ({**TWO, **ENDPOINTS}, "127.0.0.1:6170", True),
        ({"PADDLE_TRAINER_ID": " 1 ", **ENDPOINTS, **SLURM_STEP}, "127.0.0.1:6170", True),
        ({**TWO, **ENDPOINTS, "PADDLE_MASTER": "localhost:80"}, "127.0.0.1:80", True),
        ({**TWO, "PADDLE_MASTER": "[::1]:80"}, "[::1]:80", True),
        ({**TWO, "PADDLE_MASTER": "a:1", "MASTER_ADDR": "b-2", "MASTER_PORT": "3"}, "b-2:3", False),
    ],
)
def test_paddles_variables_choose_the_coordinator(join, variables, address, is_loopback):
    [call] = join({**variables, "FLAGS_selected_gpus": "2,3"})
    assert (call["coordinator_address"], call["process_id"], call["num_processes"]) == (
        address,
        1,
        2,
    )
    assert call["coordinator_bind_address"] == (address if is_loopback else None)
    assert (call["cluster_detection_method"], call["local_device_ids"]) == ("deactivate", [2, 3])
    assert (distributed.get_rank(), distributed.get_world_size()) == (1, 2)


@pytest.mark.parametrize(
    ("variables", "method"),
    [
        (SLURM_STEP, "slurm"),
        ({**SLURM_STEP, "OMPI_COMM_WORLD_SIZE": "2"}, "ompi"),
        ({"TPU_WORKER_HOSTNAMES": "a,b"}, "gketpu"),
        ({"TPU_WORKER_HOSTNAMES": "a", "MEGASCALE_NUM_SLICES": "2"}, "gketpu"),
        ({"PADDLEJAX_CLUSTER": "gcetpu"}, "gcetpu"),
        (OPEN_MPI_4, "ompi"),
        (OPEN_MPI_5, "mpi4py"),
        ({**OPEN_MPI_5, "PADDLEJAX_CLUSTER": "ompi"}, "mpi4py"),
        ({**OPEN_MPI_5, "JAX_COORDINATOR_ADDRESS": "127.0.0.1:6170"}, "ompi"),
    ],
)
def test_other_clusters_are_left_to_jax(join, variables, method):
    from jax._src.clusters import ClusterEnv

    [call] = join(variables)
    assert call.keys() == {"cluster_detection_method", "initialization_timeout"}
    assert call["cluster_detection_method"] == method
    assert method in [cluster.name for cluster in ClusterEnv._cluster_types]


@pytest.mark.parametrize("name", sorted(set(_environment._CLUSTERS) - {"none"}))
def test_every_cluster_that_can_be_named_is_one_that_jax_would_try(join, name):
    from jax._src import clusters

    [call] = join({"PADDLEJAX_CLUSTER": name})
    method, known = call["cluster_detection_method"], clusters.ClusterEnv._cluster_types
    if name == "k8s":
        assert method is None
        assert not clusters.K8sCluster.opt_in_only_method
    else:
        assert method in [cluster.name for cluster in known]


def test_a_file_of_tpu_workers_comes_before_the_variables(join, monkeypatch, tmp_path):
    file, seen = tmp_path / "workers", []
    variables = {"TPU_PROCESS_ADDRESSES_PATH": str(file), "TPU_WORKER_HOSTNAMES": "a,b,c"}
    with pytest.raises(ValueError, match=r"TPU_PROCESS_ADDRESSES_PATH is .* cannot be read"):
        join(variables)
    file.write_text("\n")
    with pytest.raises(ValueError, match="which is empty"):
        join(variables)
    file.write_text("a:8471\n")
    assert join(variables) == []

    def initialize(cluster_detection_method, **_):
        seen.append((cluster_detection_method, os.environ["TPU_PROCESS_ADDRESSES"]))

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    file.write_text("a:8471,b:8471\n")
    join({**variables, "TPU_WORKER_HOSTNAMES": ""})
    assert seen == [("gketpu", "a:8471,b:8471")]
    assert "TPU_PROCESS_ADDRESSES" not in os.environ


@pytest.mark.parametrize(
    ("variables", "failure", "kind", "message"),
    [
        (OPEN_MPI_5, ImportError("No module named 'mpi4py'"), RuntimeError, "MPI 5.*'mpi4py'"),
        ({"PADDLEJAX_CLUSTER": "slurm"}, KeyError("SLURM_JOB_ID"), ValueError, "'SLURM_JOB_ID'"),
        ({"TPU_WORKER_HOSTNAMES": "a,b"}, ValueError("int('None')"), ValueError, "TPU_WORKER_ID"),
        ({"PADDLEJAX_CLUSTER": "k8s"}, ValueError("no coordinator"), ValueError, "kubernetes"),
    ],
)
def test_what_a_cluster_lacks_is_named(join, monkeypatch, variables, failure, kind, message):
    monkeypatch.setattr(jax.distributed, "initialize", Mock(side_effect=failure))
    with pytest.raises(kind, match=f"{message}.* To run alone"):
        join(variables)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {**TWO, **ENDPOINTS, "PADDLE_TRAINER_ID": "2"},
            "PADDLE_TRAINER_ID is 2, but must be below",
        ),
        ({**TWO, "PADDLE_TRAINERS_NUM": "1"}, "must be below"),
        ({**TWO, **ENDPOINTS, "PADDLE_TRAINERS_NUM": "3"}, "is 3, but .* lists 2"),
        ({**TWO, "PADDLE_TRAINER_ID": "-1"}, "PADDLE_TRAINER_ID must be an integer"),
        ({**TWO, "PADDLE_TRAINERS_NUM": "two"}, "PADDLE_TRAINERS_NUM must be an integer"),
        ({"PADDLE_TRAINER_ID": "1"}, "PADDLE_TRAINERS_NUM is not"),
        ({"PADDLE_MASTER": "127.0.0.1:1"}, "PADDLE_TRAINERS_NUM is not"),
        (ENDPOINTS, "Give each a PADDLE_TRAINER_ID"),
        (TWO, "Set PADDLE_MASTER"),
        ({**TWO, "PADDLE_MASTER": "127.0.0.1"}, "host:port"),
        ({**TWO, "PADDLE_MASTER": "127.0.0.1:65536"}, "host:port"),
        ({**TWO, "PADDLE_TRAINER_ENDPOINTS": "a:1,a:1"}, "twice"),
        ({**TWO, **ENDPOINTS, "PADDLE_CURRENT_ENDPOINT": "127.0.0.1:6170"}, "lists 127.0.0.1:6171"),
        ({"PADDLEJAX_CLUSTER": "pbs"}, "must be one of"),
    ],
)
def test_inconsistent_variables_are_named(join, variables, message):
    with pytest.raises(ValueError, match=message):
        join(variables)


@pytest.mark.parametrize(
    "source", ["PADDLE_MASTER", "MASTER_ADDR:MASTER_PORT", "PADDLE_TRAINER_ENDPOINTS"]
)
def test_a_port_that_is_taken_is_named_with_its_variable(monkeypatch, source):
    monkeypatch.setattr(jax.distributed, "initialize", None)
    for name in filter(processes.is_launcher_variable, list(os.environ)):
        monkeypatch.delenv(name)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        variables = {
            "PADDLE_MASTER": {source: f"127.0.0.1:{port}"},
            "MASTER_ADDR:MASTER_PORT": {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)},
            "PADDLE_TRAINER_ENDPOINTS": {source: f"127.0.0.1:{port},127.0.0.1:1"},
        }
        for name, value in {**TWO, "PADDLE_TRAINER_ID": "0", **variables[source]}.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(OSError, match=f"Stop the earlier job, .* address in {source}"):
            distributed.init_parallel_env()


def test_a_timeout_names_the_variable_that_gave_the_address(join, monkeypatch):
    messages = []
    monkeypatch.setattr(_join, "_initialize", lambda _, text, **options: messages.append(text))
    monkeypatch.setattr(_join._runtime, "claimed_sizes", lambda *_: [2, 2])
    monkeypatch.setattr(_join._runtime, "bind_cpu_collectives", lambda host: None)
    join({**TWO, "PADDLE_MASTER": "127.0.0.1:1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "2"})
    assert "PADDLE_TRAINERS_NUM and MASTER_ADDR:MASTER_PORT" in messages[0]


def errors(variables, timeout):
    code = f"import paddlejax; paddlejax.distributed.init_parallel_env(timeout={timeout})"
    with processes.started(["-c", code], variables) as job:
        finished = processes.results(job, timeout + 120)
    assert [result.returncode for result in finished] == [1] * len(variables), finished
    return [result.stderr for result in finished]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_missing_peer_is_an_ordinary_error(rank):
    [error] = errors([processes.job_variables(2)[rank]], timeout=0.5)
    assert f"TimeoutError: Process {rank} of 2 waited 0.5 s" in error


def test_processes_that_disagree_on_their_number_both_say_so():
    first, second = processes.job_variables(2)
    for error in errors([first, {**second, "PADDLE_TRAINERS_NUM": 3}], timeout=60):
        assert "disagree on PADDLE_TRAINERS_NUM: in order, [2, 3]" in error

"""Joining the processes of a job, through `jax.distributed`."""

import contextlib
import errno
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any

import jax

from paddlejax._core.checks import check_number
from paddlejax.distributed import _runtime
from paddlejax.distributed._environment import (
    Address,
    PaddleJob,
    cluster,
    paddle_job,
    tpu_addresses_in_file,
)

_NEVER = 20 * 24 * 3600  # Seconds whose milliseconds still fit an int32.
_OR_ALONE = "To run alone, set PADDLEJAX_CLUSTER=none."
_NEEDS = {
    "gketpu": "TPU_WORKER_ID, and a list of the workers",
    "k8s": "a pod of an indexed Job, and the kubernetes package",
}


def init_parallel_env(*, timeout: float = 120) -> None:
    """Join the job that the environment variables describe. Call this before any array is made.

    Paddle's launcher variables come first. Slurm, Open MPI and Cloud TPU are left to JAX. A process
    that is alone, or has joined already, does nothing and uses no network.

    Args:
        timeout: How many seconds to wait for the other processes.

    Raises:
        ValueError: The variables are incomplete, or contradict each other or another process's.
        RuntimeError: The cluster needs a package that is missing, as Open MPI 5 needs mpi4py.
        TimeoutError: A process did not arrive. Start the whole job again.
        OSError: The coordinator's port is taken.

    >>> init_parallel_env()
    >>> get_rank(), get_world_size()
    (0, 1)
    """
    check_number("timeout", timeout, 0, _NEVER)
    if jax.distributed.is_initialized():
        return
    if job := paddle_job(os.environ):
        _join_paddle_job(job, timeout)
    elif name := cluster(os.environ):
        _join_cluster(name, timeout)


def get_rank() -> int:
    """This process's number, from 0. Under Paddle's launcher it is known even before joining.

    Returns:
        A number below `get_world_size()`, which after joining is `jax.process_index()`.

    >>> if get_rank() == 0:
    ...     print("Only the first process prints this.")
    Only the first process prints this.
    """
    job = _job_to_join()
    return job.rank if job else jax.process_index()


def get_world_size() -> int:
    """The number of processes in the job, each of which may drive several devices.

    Returns:
        1 for a process that is alone, and after joining `jax.process_count()`.

    >>> rows = [0, 1, 2, 3]
    >>> rows[get_rank() :: get_world_size()]  # This process's share. Alone, it has them all.
    [0, 1, 2, 3]
    """
    job = _job_to_join()
    return job.size if job else jax.process_count()


def _job_to_join() -> PaddleJob | None:
    # Asking JAX would start it, and then it could no longer join.
    return None if jax.distributed.is_initialized() else paddle_job(os.environ)


def _join_cluster(name: str, timeout: float) -> None:
    try:
        with _tpu_addresses_in_variable(name):
            _initialize(
                timeout,
                f"The {name} job's processes did not all join within {timeout:g} s. Check that"
                f" each was started and can reach the first. {_OR_ALONE}",
                # JAX gives Kubernetes no name, and reaches it only by trying every cluster.
                cluster_detection_method=None if name == "k8s" else name,
            )
    except ImportError as error:
        job = "An MPI job, such as one of Open MPI 5," if name == "mpi4py" else f"A {name} job"
        raise RuntimeError(
            f"{job} needs a package that cannot be imported: {error}. Install it. {_OR_ALONE}"
        ) from error
    except KeyError as error:
        raise ValueError(
            f"A {name} job needs the variable {error}, which is not set. {_OR_ALONE}"
        ) from error
    except ValueError as error:
        needs = _NEEDS.get(name, "the variables that its launcher sets")
        raise ValueError(
            f"JAX could not join the {name} job ({error}). It needs {needs}. {_OR_ALONE}"
        ) from error


@contextlib.contextmanager
def _tpu_addresses_in_variable(name: str) -> Iterator[None]:
    """jax 0.10 does not read the file of workers, and would wait for a host called None."""
    addresses = name == "gketpu" and tpu_addresses_in_file(os.environ)
    if not addresses or "TPU_PROCESS_ADDRESSES" in os.environ:
        yield
        return
    os.environ["TPU_PROCESS_ADDRESSES"] = addresses
    try:
        yield
    finally:
        del os.environ["TPU_PROCESS_ADDRESSES"]


def _join_paddle_job(job: PaddleJob, timeout: float) -> None:
    address = job.coordinator
    if job.rank == 0:
        _check_port(address, job.source)
    _initialize(
        timeout,
        f"Process {job.rank} of {job.size} waited {timeout:g} s at {address}, but not every peer"
        " joined. Check that all were started, each with its own PADDLE_TRAINER_ID and the same"
        f" PADDLE_TRAINERS_NUM and {job.source}, and that they can reach that address.",
        coordinator_address=str(address),
        num_processes=job.size,
        process_id=job.rank,
        local_device_ids=job.gpus,
        cluster_detection_method="deactivate",
        coordinator_bind_address=str(address) if address.is_loopback else None,
    )
    sizes = _runtime.claimed_sizes(job.rank, job.size, timeout)
    if len(set(sizes)) > 1:
        raise ValueError(f"The processes disagree on PADDLE_TRAINERS_NUM: in order, {sizes}.")
    if address.is_loopback:
        _runtime.bind_cpu_collectives(address.host)


def _check_port(address: Address, source: str) -> None:
    """JAX would crash on a port that is taken, or share it with another job."""
    with socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((address.host if address.is_loopback else "", address.port))
        except OSError as error:
            taken = error.errno == errno.EADDRINUSE
            raise OSError(
                f"Process 0 cannot listen at {address}: {error.strerror}."
                f" {'Stop the earlier job, or choose' if taken else 'Choose'} another"
                f" address in {source}."
            ) from error


def _initialize(timeout: float, on_timeout: str, **options: Any) -> None:
    """JAX's own timeout aborts the process with a C++ stack, so the waiting is timed from here."""
    failures: list[Exception] = []
    unfinished: list[object] = []

    def connect(kept_alive: list[object]) -> None:
        try:
            jax.distributed.initialize(initialization_timeout=_NEVER, **options)
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=connect, args=(unfinished,), daemon=True)
    thread.start()
    try:
        thread.join(timeout)
    finally:
        if waiting := thread.is_alive():
            unfinished.extend(_runtime.disown())
    if waiting:
        raise TimeoutError(on_timeout)
    if failures:
        raise failures[0]

"""What a launcher's environment variables say about this process. Nothing here uses the network."""

import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from paddlejax._core.checks import check_choice

_RANK, _SIZE, _ENDPOINTS = "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_TRAINER_ENDPOINTS"
_MASTER, _OWN_ENDPOINT = "PADDLE_MASTER", "PADDLE_CURRENT_ENDPOINT"
_MASTER_PAIR = "MASTER_ADDR:MASTER_PORT"
_CLUSTERS = ("slurm", "ompi", "mpi4py", "gcetpu", "gketpu", "k8s", "none")
_SLURM_STEP = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_PROCID", "SLURM_LOCALID")
_TPU_FILE = "TPU_PROCESS_ADDRESSES_PATH"

Environment = Mapping[str, str]


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return False


class PaddleJob(NamedTuple):
    """A job of several processes. `gpus` are this one's, if the launcher chose them.

    `source` names the variables that gave the coordinator.
    """

    rank: int
    size: int
    coordinator: Address
    source: str
    gpus: list[int] | None


def paddle_job(environ: Environment) -> PaddleJob | None:
    """The job that Paddle's variables describe, or None if they describe a single process."""
    given = _given(environ)
    endpoints = [_address(_ENDPOINTS, text) for text in _items(given.get(_ENDPOINTS, ""))]
    size = _number(_SIZE, given[_SIZE], 1) if _SIZE in given else len(endpoints)
    rank = _number(_RANK, given.get(_RANK, "0"), 0)
    if not size and (rank or _MASTER in given):
        raise ValueError(
            f"{_RANK if rank else _MASTER} is set, but {_SIZE} is not. Set it to the number of"
            " processes."
        )
    if endpoints and len(endpoints) != size:
        raise ValueError(f"{_SIZE} is {size}, but {_ENDPOINTS} lists {len(endpoints)} process(es).")
    if size and rank >= size:
        raise ValueError(f"{_RANK} is {rank}, but must be below {_SIZE}, which is {size}.")
    if size <= 1:
        return None
    if _RANK not in given:
        raise ValueError(f"This job has {size} processes. Give each a {_RANK}, counted from 0.")
    if len(set(endpoints)) < len(endpoints):
        raise ValueError(f"{_ENDPOINTS} lists an address twice: {given[_ENDPOINTS]}.")
    if endpoints and _OWN_ENDPOINT in given:
        own = _address(_OWN_ENDPOINT, given[_OWN_ENDPOINT])
        if own != endpoints[rank]:
            raise ValueError(
                f"{_OWN_ENDPOINT} is {own}, but for {_RANK}={rank} {_ENDPOINTS} lists"
                f" {endpoints[rank]}."
            )
    gpus = _items(given.get("FLAGS_selected_gpus", ""))
    gpu_ids = [_number("FLAGS_selected_gpus", gpu, 0) for gpu in gpus]
    return PaddleJob(rank, size, *_coordinator(given, endpoints), gpu_ids or None)


def cluster(environ: Environment) -> str | None:
    """JAX's name for the cluster that started several processes, if one did."""
    given = _given(environ)

    def several(name: str, default: str = "1") -> bool:
        return _number(name, given.get(name, default), 1) > 1

    if named := given.get("PADDLEJAX_CLUSTER"):
        check_choice("PADDLEJAX_CLUSTER", named, _CLUSTERS)
        return {"none": None, "ompi": _open_mpi(given)}.get(named, named)
    if _SIZE in given or _ENDPOINTS in given:  # Paddle's launcher may itself run under Slurm.
        return None
    if several("OMPI_COMM_WORLD_SIZE"):
        return _open_mpi(given)
    # A batch script or an interactive shell sees the job's SLURM_NTASKS, yet runs alone.
    in_step = all(name in given for name in _SLURM_STEP)
    if in_step and several("SLURM_NTASKS") and several("SLURM_STEP_NUM_TASKS", "2"):
        return "slurm"
    workers = (
        tpu_addresses_in_file(given)
        or given.get("TPU_PROCESS_ADDRESSES")
        or given.get("TPU_WORKER_HOSTNAMES", "")
    )
    if len(_items(workers)) > 1 or (workers and several("MEGASCALE_NUM_SLICES")):
        return "gketpu"
    return None


def tpu_addresses_in_file(environ: Environment) -> str | None:
    """The list of workers in the file that `TPU_PROCESS_ADDRESSES_PATH` names, if it is set."""
    if not (path := _given(environ).get(_TPU_FILE)):
        return None
    try:
        addresses = Path(path).read_text("utf-8").strip()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"{_TPU_FILE} is {path}, which cannot be read: {error}") from error
    if not addresses:
        raise ValueError(f"{_TPU_FILE} is {path}, which is empty.")
    return addresses


def _open_mpi(given: Environment) -> str:
    """From version 5 no variable of Open MPI says where process 0 is, so MPI has to be asked."""
    is_located = "OMPI_MCA_orte_hnp_uri" in given or "JAX_COORDINATOR_ADDRESS" in given
    return "mpi4py" if "OMPI_COMM_WORLD_RANK" in given and not is_located else "ompi"


def _given(environ: Environment) -> dict[str, str]:
    return {name: value.strip() for name, value in environ.items() if value.strip()}


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _coordinator(given: Environment, endpoints: list[Address]) -> tuple[Address, str]:
    """In the order of `paddle.distributed.init_parallel_env`."""
    if "MASTER_ADDR" in given and "MASTER_PORT" in given:
        text = f"{given['MASTER_ADDR']}:{given['MASTER_PORT']}"
        return _address(_MASTER_PAIR, text), _MASTER_PAIR
    if _MASTER in given:
        return _address(_MASTER, given[_MASTER]), _MASTER
    if not endpoints:
        raise ValueError(
            f"Set {_MASTER} to the host:port where process 0 is to listen, or set {_ENDPOINTS}."
        )
    return endpoints[0], _ENDPOINTS


def _number(name: str, text: str, low: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < low:
        raise ValueError(f"{name} must be an integer of at least {low}, got {text!r}.")
    return int(text)


def _address(name: str, text: str) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", text)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError(f"{name} must hold host:port, such as 127.0.0.1:6170, got {text!r}.")
    host = match[1] or match[2]
    return Address("127.0.0.1" if host.lower() == "localhost" else host, int(match[3]))

"""Chips that their real compilers can compile for with no device present."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

TPUS = ("v5e", "v6e")
# Name, compute capability, multiprocessors, shared memory in KiB, L2 cache in MiB, bytes a second.
GPUS = {
    "h100": ("H100 80GB HBM3", "9 feature_extension: ACCELERATED_FEATURES", 132, 228, 50, 3.35e12),
    "a100": ("A100-SXM4-80GB", "8", 108, 164, 40, 2.04e12),
}
# Without these, libtpu asks a cloud's metadata service which chip it has.
_TPU_SETTINGS = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_ID": "0",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_CHIPS_PER_HOST_BOUNDS": "2,2,1",
    "TPU_HOST_BOUNDS": "1,1,1",
}


class GpuKernel(NamedTuple):
    registers: int
    spilled_bytes: int
    shared_bytes: int
    loads_16_bytes: bool


class Target:
    """One chip. Make it before jax is imported, and make one a process: kernels are cached."""

    def __init__(self, name, scratch):
        if "jax" in sys.modules:
            raise RuntimeError("The compilers' settings must come before jax is imported.")
        self.name, self._dumps = name, Path(scratch)
        self.kernel = "mosaic_tpu" if name in TPUS else "mosaic_gpu"
        os.environ["JAX_PLATFORMS"] = "cpu"
        if name in TPUS:
            leave_the_network()
            os.environ.update(_TPU_SETTINGS, TPU_LOG_DIR=scratch)
        else:
            os.environ["MOSAIC_GPU_DUMP_TO"] = scratch
            self.max_shared_bytes = (GPUS[name][3] - 1) * 1024
        self.device = _device(name)

    def compile(self, function, *arguments):
        """The optimised HLO. A TPU's compiler raises if a kernel overflows its on-chip memory."""
        import jax

        single = getattr(jax.sharding, "make_single_device_sharding", None)  # Since jax 0.12.
        placement = (single or jax.sharding.SingleDeviceSharding)(self.device)
        shapes = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=placement), arguments
        )
        with jax.default_device(self.device):  # Lowering and the default back end look at it.
            return jax.jit(function).lower(*shapes).compile().as_text()

    def is_kernel_call(self, instruction):
        name = "tpu_custom_call" if self.name in TPUS else "mosaic_gpu_v2"
        return f'custom_call_target="{name}"' in instruction

    def take_gpu_kernels(self):
        """What each Mosaic GPU kernel uses, of those compiled since the last call."""
        kernels = []
        for log in sorted(self._dumps.glob("*.ptxas")):
            text = log.read_text() + log.with_suffix(".resources.txt").read_text()
            code = log.with_suffix(".ptx").read_text()
            spills = re.search(r"(\d+) bytes spill stores, (\d+) bytes spill loads", text)
            kernels.append(
                GpuKernel(
                    registers=int(re.search(r"Used (\d+) registers", text)[1]),
                    spilled_bytes=sum(map(int, spills.groups())),
                    shared_bytes=int(re.search(r"smem_scratch_bytes=(\d+)", text)[1]),
                    loads_16_bytes=bool(re.search(r"\bld(\.global)?\.(v4\.\w32|v2\.\w64)", code)),
                )
            )
            log.rename(log.with_suffix(".taken"))
        return kernels


def leave_the_network():
    """Move this process into a network namespace with no route out, or exit."""
    if hasattr(os, "unshare"):
        for flags in (os.CLONE_NEWNET, os.CLONE_NEWNET | os.CLONE_NEWUSER):
            try:
                return os.unshare(flags)
            except OSError:
                continue
    sys.exit(
        "Refusing to load libtpu, because this process cannot leave the network."
        " That takes Linux, Python 3.12 or later, and root or unprivileged user namespaces."
    )


def _device(name):
    from jax.experimental import topologies

    if name in TPUS:
        return topologies.get_topology_desc(f"{name}:2x2", "tpu").devices[0]
    model, capability, cores, shared, cache, bandwidth = GPUS[name]
    description = f"""
        platform_name: "CUDA" device_description_str: "NVIDIA {model}"
        gpu_device_info {{
            cuda_compute_capability {{ major: {capability} }}
            core_count: {cores} fpus_per_core: 128 clock_rate_ghz: 1.98
            threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
            block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
            registers_per_core_limit: 65536 registers_per_block_limit: 65536
            shared_memory_per_block: 49152 shared_memory_per_core: {shared * 1024}
            shared_memory_per_block_optin: {(shared - 1) * 1024} l2_cache_size: {cache * 2**20}
            memory_bandwidth: {bandwidth:.0f} device_memory_size: 80000000000
        }}"""
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=description, topology="1x1x1"
    )
    return topology.devices[0]

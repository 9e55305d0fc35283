import json

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from paddlejax import distributed
from paddlejax.io import Checkpoints
from tests.support import processes


def test_a_checkpoint_goes_from_one_process_to_two_and_back(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(5, (np.ones(8, np.float32), jax.random.key(3)))
    checkpoints.wait()
    worker = processes.ROOT / "tests/distributed/worker.py"
    for result in processes.run_job([worker, tmp_path], size=2, devices=2):
        facts = json.loads(result.stdout.splitlines()[-1])
        assert (facts["step"], facts["devices"], facts["is_split"]) == (5, 4, True)
        assert (facts["weighted"], facts["key"]) == (sum(i + 2 * i * i for i in range(8)), [0, 3])
        assert {host.removeprefix("::ffff:") for host in facts["hosts"]} == {"127.0.0.1"}
        assert "holds step 6" in facts["refusals"][0]
        assert "batch['x'] has 3 rows" in facts["refusals"][1]

    (total, key), step = checkpoints.resume((jax.numpy.zeros(8), jax.random.key(0)))
    assert (step, total.tolist()) == (7, [1 + 2 * i for i in range(8)])
    assert key == jax.random.fold_in(jax.random.key(3), 1)
    assert ocp.PyTreeCheckpointer().restore(tmp_path / "7")[0].tolist() == total.tolist()
    assert len(list(tmp_path.glob("7/ocdbt.process_*"))) == 2


def test_a_job_needs_no_common_folder_and_all_learn_of_one_full_disk(tmp_path):
    for result in processes.run_job([processes.ROOT / "tests/distributed/apart.py", tmp_path], 2):
        facts = json.loads(result.stdout.splitlines()[-1])
        assert (facts["step"], facts["is_same"], facts["intact"]) == (1, True, 1)
        assert facts["sum"] == sum(range(2**20))
        assert "step 2" in facts["failure"]
        assert "File too large" in facts["failure"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "common"]
    assert sorted(path.name for path in tmp_path.glob("common/*")) == [".paddlejax.lock", "1"]


def test_a_mesh_and_its_batch_are_checked():
    with pytest.raises(ValueError, match="at least one device"):
        distributed.data_mesh([])
    with pytest.raises(TypeError, match="data_mesh"):
        distributed.shard_batch(np.ones(2), None)
    with pytest.raises(ValueError, match="needs an axis 'data'"):
        distributed.shard_batch(np.ones(2), jax.make_mesh((1, 1), ("a", "b")))

"""Each optimizer and its schedule carry on from Paddle's files, and write them again."""

import sys
from pathlib import Path

from paddlejax import io
from tests.support import optimizer_cases as cases
from tests.support import optimizer_runs as runs


def main(folder: Path) -> None:
    for case in runs.CASES:
        file = folder / "optimizers" / f"{case}.pdopt"
        tx, scheduler = runs.made(case), runs.scheduler(case)
        loaded = io.load(file.with_suffix(".pdparams"), keep_name_table=True)
        fresh = runs.first_state(tx, case)
        state = io.set_optimizer_state(fresh, io.load(file), loaded, scheduler=scheduler)
        params = {key: loaded[key] for key in cases.START}
        path, state = runs.train(tx, params, state, cases.SAVED_AT, cases.RETURNED_AT)
        back = file.with_stem(f"{case}-back")
        io.save({key: steps[-1] for key, steps in path.items()}, back.with_suffix(".pdparams"))
        io.save(io.optimizer_state_dict(state, loaded, scheduler=scheduler), back)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Each optimizer and its schedule begin a run here, and finish it from the files that we wrote."""

import sys
from pathlib import Path

import paddle

from scripts.fixtures.paddle_optimizers import LIB, Run
from tests.support import optimizer_cases as cases
from tests.support import store


def leave(case: str, folder: Path) -> None:
    run = Run(case)
    run.train(0, cases.SAVED_AT)
    paddle.save(run.params, str(folder / f"{case}.pdparams"))
    paddle.save(run.optimizer.state_dict(), str(folder / f"{case}.pdopt"))


def come_back(case: str, folder: Path) -> None:
    run = Run(case)
    run.assign(paddle.load(str(folder / f"{case}-back.pdparams"), return_numpy=True))
    run.optimizer.set_state_dict(paddle.load(str(folder / f"{case}-back.pdopt")))
    straight = store.load("paddle_optimizers")["optimizers"][case]["path"]
    cases.assert_follows(run.train(cases.RETURNED_AT, cases.STEPS), straight)


def main(stage: str, folder: Path) -> None:
    for case in (names := cases.optimizers(LIB)):
        with paddle.utils.unique_name.guard():
            (leave if stage == "leave" else come_back)(case, folder / "optimizers")
    if stage != "leave":
        print(f"  {len(names)} optimizer runs come back to Paddle and end where its own do")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

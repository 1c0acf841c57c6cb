import json
from dataclasses import replace

import numpy as np
import pytest

import spadsketch as ss
from spadsketch.cli import main

SCENE = ss.lab.Scene(irf=ss.IRF.gaussian(4), bins=256, photons=200, sbr=1, pixels=1000)
OPTIONS = "plan --shape 30x30 --bins 256 --sigma 4 --photons 200 --sbr 1 --pixels 1000 --json"


def test_a_planned_design_runs_on_the_firmware_and_is_as_accurate_and_small_as_promised(tmp_path, capsys):
    depth = np.random.default_rng(5).uniform(0, 256, (30, 30))
    photons, cube = ss.simulate(depth, bins=256, sigma=4, photons=200, sbr=1, seed=5), np.zeros((900, 256), np.uint8)
    np.add.at(cube, (photons.pixels, photons.times), 1)
    np.save(tmp_path / "cube.npy", cube.reshape(30, 30, 256))
    design, recording = str(tmp_path / "design.toml"), str(tmp_path / "a.mcap")

    assert main([*OPTIONS.split(), "--rmse", "0.7", "--link", "921600", "--fps", "10", "-o", design]) == 0
    planned = json.loads(capsys.readouterr().out)
    assert main(["record", f"virtual:{tmp_path}/cube.npy", "--design", design, "--frames", "1", "-o", recording]) == 0
    with ss.open(recording) as frames:
        frame, size = frames[0], len(frames.packed_at(0).packets)
    errors = (ss.smle(frame, SCENE.irf).depth[..., 0] - depth + 128) % 256 - 128
    assert np.sqrt(np.mean(errors**2)) < 0.7
    assert (list(frame.harmonics), frame.config.word_bits) == (planned["harmonics"], planned["bits"])
    assert size == pytest.approx(planned["budget"]["bytes_per_frame"], rel=0.01)


def test_nothing_cheaper_passes():
    found = ss.lab.plan(SCENE, rmse=0.7, shape=(8, 8))
    cost = len(found.config.harmonics) * found.config.word_bits
    designs = ss.lab.grid(harmonics=[*range(1, 7), *(f"planned:{size}" for size in range(2, 7))], bits=range(2, 13))
    cheaper = [design for design in designs if len(design.numbers) * design.bits < cost]
    highs = [[result.rmse.high for result in ss.lab.sweep(replace(SCENE, seed=seed), cheaper)] for seed in range(3)]
    assert found.rmse.high <= 0.7 < np.max(highs, 0).min()


@pytest.mark.parametrize(
    ("options", "constraint", "reason"),
    [
        ("--rmse 0.2", "photons", "whole histograms"),
        ("--rmse 1 --fps 100 --link 115200", "link", "frames a second"),
        ("--rmse 1 --ram 9000", "memory", "--span"),
    ],
)
def test_the_constraint_that_rules_a_design_out_is_named(options, constraint, reason, tmp_path, capsys):
    assert main([*OPTIONS.split(), *options.split(), "-o", str(tmp_path / "design.toml")]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["ruled_out_by"] == constraint
    assert reason in printed.err
    assert not list(tmp_path.iterdir())


def test_gross_errors_rule_out_what_the_bound_allows_unless_they_are_tolerated():
    dim = ss.lab.Scene(irf=ss.IRF.gaussian(1), bins=24, photons=8, sbr=1, pixels=500)
    assert ss.lab.plan(dim, rmse=1.2, shape=(8, 8)).ruled_out_by == "accuracy"
    assert ss.lab.plan(dim, rmse=1.2, shape=(8, 8), outliers=0.2)

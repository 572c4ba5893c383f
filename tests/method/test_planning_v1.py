"""Method 1's sizing, which a schema-1 run that never finished its pilot still gets."""

from simulation import normal, runs, speedup, study


def test_a_noisier_case_gets_more_blocks():
    calm, noisy = (next(runs(1, study(), speedup(2), normal(spread), schema=1)) for spread in (0.001, 0.05))
    assert calm.plan.blocks == [20]
    assert noisy.plan.blocks[0] > 100


def test_a_close_question_gets_spare_blocks_and_a_clear_one_does_not():
    clear, close = (
        next(runs(1, study(), speedup(factor, 0.01), normal(0.005), schema=1)) for factor in (2, 1.02)
    )
    assert clear.plan.blocks[0] == 20 < close.plan.blocks[0]

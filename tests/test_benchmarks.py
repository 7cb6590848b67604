import pytest

from benchmarks.speed.__main__ import main
from stance.encoders import int8
from tests.helpers import tiny_model


@pytest.mark.skipif(not int8.IS_OFFERED, reason="int8 needs AVX2 and oneDNN")
@pytest.mark.filterwarnings("ignore")  # of transformers' and ONNX's exporter
def test_the_speed_benchmark_prints_its_tables(tmp_path, data, capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.speed.__main__.tune_for_cpus", lambda: None)
    flags = ["--models", tiny_model(tmp_path / "tiny", positions=128), "--sentences", data, "--articles", data]
    main(list(map(str, [*flags, "--max-length", 128, "--tokens", 100, "--rounds", 1, "--rows", 30, "--corpus", 400])))
    _, *tables = capsys.readouterr().out.split("\n\n")
    assert [len(table.strip().splitlines()) - 2 for table in tables] == [2, 3, 2, 1, 6]
    assert (
        "Trainer" in tables[0] and "ONNX int8" in tables[1] and "nan" not in "".join(tables).replace(str(tmp_path), "")
    )

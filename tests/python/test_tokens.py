import numpy as np
import pytest

import gestalt as flow


def test_a_token_file_is_read_in_ranges(tmp_path):
    tokens = np.random.default_rng(0).integers(50257, size=5000)
    tokens.astype("<u2").tofile(tmp_path / "train.bin")
    file = flow.data.TokenFile(tmp_path / "train.bin")
    assert (len(file), file.bits) == (5000, 16)
    assert file.read(4000, 1000).tolist() == tokens[4000:].tolist()
    for first, count in (4000, 1001), (-1, 2), (0, -1), (0, 2**40):
        with pytest.raises(flow.Error, match="^data.TokenFile.read: "):
            file.read(first, count)


def test_a_text_is_read_as_bytes(tmp_path):
    (tmp_path / "book.txt").write_text("naïve", encoding="utf-8-sig")
    file = flow.data.TokenFile(tmp_path / "book.txt", text=True)
    assert bytes(file.read(0, len(file)).tolist()).decode() == "naïve"

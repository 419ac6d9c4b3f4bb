import runpy

import torchrecords as tr
from tests.support import ROOT


def test_the_boxes_the_mask_and_the_picture_agree_after_any_crop_and_flip(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "segmentation.py"))
    example["write_data"](tmp_path / "shapes")
    stored = tr.TFRecordDataset(tmp_path / "shapes", example["FEATURES"])
    dataset, checked = stored.map(example["crop_and_flip"], seed=0), 0
    for image, mask, targets in map(dataset.__getitem__, range(50)):
        for box, label in zip(targets["boxes"].tolist(), targets["classes"].tolist(), strict=True):
            rows, columns = (mask == label).nonzero().T.tolist()
            around = min(columns), min(rows), max(columns) + 1, max(rows) + 1
            assert max(abs(a - b) for a, b in zip(box, around, strict=True)) <= 0.501
            assert image[mask == label].float().mean(0).argmax() == label - 1
            checked += 1
    assert checked > 50

"""Small RLDS folders, and their spans by the definition."""

import io

import numpy as np
from PIL import Image

from tests.tfds.folders import group, image, old, prepared, sequence, tensor

LENGTHS = [5, 0, 1, 9, 2, 0, 3, 12]
CAMERAS = ("front", "side", "wrist")
FEATURES = {
    "id": tensor("int64"),
    "steps": sequence(
        group(
            action=tensor("float32", 2),
            instruction=old("text_feature.Text", {}),
            observation=group(state=tensor("int64"), **dict.fromkeys(CAMERAS, image(2, 3, 3))),
        )
    ),
}


def png(level):
    out = io.BytesIO()
    Image.new("RGB", (3, 2), (level % 256,) * 3).save(out, "PNG")
    return out.getvalue()


def episode(number, length, frame=png):
    """Every value tells its episode and step. Every third step is idle, and episode 3 is mute."""
    states = 100 * number + np.arange(length)
    frames = {name: [frame(int(state) + n) for state in states] for n, name in enumerate(CAMERAS)}
    return {
        "id": number,
        "steps": {
            "action": [[0.0, 0.0] if n % 3 == 2 else [number + 1.0, n / 2] for n in range(length)],
            "instruction": ["" if number == 3 else f"task {number}"] * length,
            "observation": {"state": states.tolist(), **frames},
        },
    }


def stored(episode):
    steps = episode["steps"]
    values = {f"steps/observation/{name}": own for name, own in steps["observation"].items()}
    values["steps/action"] = [value for action in steps["action"] for value in action]
    values["steps/instruction"] = [text.encode() for text in steps["instruction"]]
    return {"id": episode["id"], **{key: own or None for key, own in values.items()}}


def folder(path, episodes):
    """In two shards."""
    records, half = list(map(stored, episodes)), len(episodes) // 2
    return prepared(path, FEATURES, [records[:half], records[half:]])


def steps_with(length, offsets, hop=1, pad=False):
    """Each step that gives a sample, the rows that it holds, and which of those are padding."""
    for step in range(0, length, hop):
        wanted = step + np.array(offsets, int)
        outside = (wanted < 0) | (wanted >= length)
        if pad or not outside.any():
            yield step, wanted.clip(0, length - 1).tolist(), outside.tolist()


def spans_of(episodes, offsets, hop=1, pad=False):
    """`offsets` is a list, or a dict of lists by whole paths under "steps"."""
    named = offsets if isinstance(offsets, dict) else {"": offsets}

    def cut(tree, path, step, rows):
        rows = around[path][0] if path in named else rows
        if isinstance(tree, dict):
            return {k: cut(v, f"{path}/{k}".lstrip("/"), step, rows) for k, v in tree.items()}
        return tree[step] if rows is None else [tree[row] for row in rows]

    samples, every = [], [offset for own in named.values() for offset in own]
    for one in episodes:
        length = len(one["steps"]["action"])
        padded = {name: list(steps_with(length, own, pad=True)) for name, own in named.items()}
        for step, _, _ in steps_with(length, every, hop, pad):
            around = {name: own[step][1:] for name, own in padded.items()}
            samples.append({**one, "steps": cut(one["steps"], "", step, None), "step": step})
            if pad:
                masks = {name: mask for name, (_, mask) in around.items()}
                samples[-1]["is_pad"] = masks if isinstance(offsets, dict) else masks[""]
    return samples


def as_batch(samples):
    if not isinstance(samples[0], dict):
        return list(samples)
    return {key: as_batch([sample[key] for sample in samples]) for key in samples[0]}

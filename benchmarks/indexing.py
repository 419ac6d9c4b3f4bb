"""The time and memory that the first opening of a tar shard or a JSON Lines file takes.

Each file has 1 GB, and is in the page cache. A quarter of it shows whether memory grows.
"""

import io
import json
import tarfile
import tempfile
from pathlib import Path

from measuring import in_new_process, peak_growth, seconds, verdict

SIZE, MOST_SECONDS = 10**9, 5


def lines(size):
    return (json.dumps({"text": "x" * (size - 13)}) + "\n").encode() * 1000


def members(size, format):
    """A thousand samples, without the end of an archive."""
    out = io.BytesIO()
    tar = tarfile.TarFile(fileobj=out, mode="w", format=format)
    for number in range(1000):
        for field, data in {"bin": b"x" * size, "cls": b"7"}.items():
            info = tarfile.TarInfo(f"{number:06}.{field}")
            info.size, info.mtime = len(data), 1.5
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


WORKLOADS = {
    "JSON Lines of 3 KB": ("JSONLinesDataset", lambda: lines(3000)),
    "JSON Lines of 50 bytes": ("JSONLinesDataset", lambda: lines(50)),
    "tar, 4 KB and a label": ("TarDataset", lambda: members(4096, tarfile.PAX_FORMAT)),
    "tar, 100 bytes and a label": ("TarDataset", lambda: members(100, tarfile.USTAR_FORMAT)),
}


def open_once(name, path):
    import torchrecords as tr

    dataset, taken = getattr(tr, name), []
    growth = peak_growth(
        lambda: taken.append(seconds(lambda: dataset(path, index_dir=path.parent / "indexes")))
    )
    index_bytes = sum(file.stat().st_size for file in (path.parent / "indexes").rglob("*.index"))
    return taken[0], growth, index_bytes / 1e6


def measure(name, piece, size):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        with open(path, "wb") as out:
            for _ in range(size // len(piece)):
                out.write(piece)
            out.write(bytes(1024) if name == "TarDataset" else b"")
        return in_new_process(open_once, name, path)


def main():
    print("| 1 GB of | Seconds | Index, MB | Peak memory, MB | The same for 0.25 GB |")
    print("| --- | --- | --- | --- | --- |")
    slowest = 0
    for title, (name, make_piece) in WORKLOADS.items():
        piece = make_piece()
        taken, growth, index = measure(name, piece, SIZE)
        _, less, _ = measure(name, piece, SIZE // 4)
        print(f"| {title} | {taken:.2f} | {index:.1f} | {growth:.0f} | {less:.0f} |", flush=True)
        slowest = max(slowest, taken)
    print(f"\nThe slowest took {slowest:.1f} s ({verdict(slowest <= MOST_SECONDS, MOST_SECONDS)}).")


if __name__ == "__main__":
    main()

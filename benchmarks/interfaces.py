"""Each way of calling actionreel, on small and large inputs made from your footage.

python -m benchmarks.interfaces VIDEO --weights DIR [--submit ADDRESS]

With the address of a running head, the two smaller jobs are also timed through `ray job submit`.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks import footage
from benchmarks.processes import script, seconds_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--weights", default="random", help="a folder of I3D weights")
    parser.add_argument("--submit", metavar="ADDRESS")
    arguments = parser.parse_args()
    submit = ["ray", "job", "submit", "--address", arguments.submit, "--"]
    print("| Job | Called as | Time | Real time |\n| --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch:
        clip = footage.looped(arguments.video, Path(scratch, "clip.mp4"), 2)
        clips = footage.distinct_copies(clip, Path(scratch, "clips"), 500)
        sharp = footage.looped(arguments.video, Path(scratch, "sharp.mp4"), 60, 1080, rate=60)
        for name, function, videos, seconds in [
            ("a 2 s clip", "run", clip, 2),
            ("1 minute of 1080p at 60 frames/s", "extract", sharp, 60),
            ("500 clips of 2 s", "run", clips, 1000),
        ]:
            ways = ["script"]
            ways += ["Python"] * (videos is clip)
            ways += ["ray job submit"] * bool(arguments.submit and videos is not clips)
            for way in ways:
                fresh = mkdtemp(dir=scratch)
                options = {"out": fresh, "cache": f"{fresh}/cache", "weights": arguments.weights}
                flags = [
                    part for option in options.items() for part in (f"--{option[0]}", option[1])
                ]
                command = script("full_pipeline" if function == "run" else function, videos, *flags)
                call = f"import actionreel; actionreel.{function}({str(videos)!r}, **{options})"
                commands = {
                    "Python": [sys.executable, "-c", call],
                    "ray job submit": submit + command,
                }
                spent = seconds_of(commands.get(way, command))
                print(
                    f"| `{function}` on {name} | {way} | {spent:.1f} s | {seconds / spent:.1f}× |"
                )


if __name__ == "__main__":
    main()

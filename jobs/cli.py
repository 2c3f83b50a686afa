"""The installed `actionreel` command, whose subcommands are the scripts beside this one."""

from jobs import cache, demo, evaluate, export, extract, full_pipeline, localize, train
from jobs.launch import launch


def main() -> None:
    scripts = {
        "run": full_pipeline,
        "extract": extract,
        "train": train,
        "localize": localize,
        "evaluate": evaluate,
        "export": export,
        "cache": cache,
        "demo": demo,
    }
    about = "Raw videos in, timed action segments out, learned from video-level tags alone."
    launch({name: script.command for name, script in scripts.items()}, about)

import os
import subprocess


def run(program, *arguments, **variables):
    """Runs the program with only these of evloom's settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("EVLOOM_")}
    return subprocess.run(
        [program, *arguments], env=kept | variables, capture_output=True, text=True, check=False
    )

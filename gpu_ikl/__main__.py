"""`python -m gpu_ikl` is the `gpu-ikl` command."""

from gpu_ikl.cli import main

if __name__ == "__main__":
    main(prog_name="gpu-ikl")

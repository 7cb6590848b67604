"""Fine-tune an encoder: python train.py --approach multi --chunk

To see how it works, read docs/minimal.py: the whole method in one file. This command itself is the function
`train` in stance/commands/training.py.
"""

import sys

from stance.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

"""Fine-tune an encoder: python train.py --approach multi --chunk"""

import sys

from stance.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

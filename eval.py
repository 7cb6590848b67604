"""Score a checkpoint, or label new documents: python eval.py ckpt/"""

import sys

from stance.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))

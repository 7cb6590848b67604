"""Show how a text is cut into chunks: python chunk.py article.txt"""

import sys

from stance.cli import main

if __name__ == "__main__":
    sys.exit(main(["chunk", *sys.argv[1:]]))

"""Does many conversions in one process of MegEngine, which takes a second to import.

It saves the checkpoints in the folder that it is given, and then reads a job's folder per line.
"""

import os
import sys

answers = os.fdopen(os.dup(1), "w", 1)
os.dup2(2, 1)
sys.path.append(sys.argv[2])

import nets  # noqa: E402
from worker.main import main  # noqa: E402

nets.save(sys.argv[1])
print(file=answers)
for line in sys.stdin:
    main(line.rstrip("\n"))
    print(file=answers)

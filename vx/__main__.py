import sys

from vx._cli import main

sys.exit(main())

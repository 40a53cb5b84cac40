import sys

from omforge.launcher import main

sys.exit(main())

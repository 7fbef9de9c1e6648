import sys

from floodscout.cli import main

sys.exit(main())

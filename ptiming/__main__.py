import sys

from ptiming.cli import main

sys.exit(main())

import sys

from gtnpy.cli import main

sys.exit(main())

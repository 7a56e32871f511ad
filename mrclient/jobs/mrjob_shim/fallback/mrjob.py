"""What `import mrjob` finds first after `dfs env`. It gives way to a real mrjob, or else to ours.

Any Python may get here, so this file asks for nothing new. An import statement returns whatever
`sys.modules` holds once the file has run, which is how a module can replace itself.
"""

import importlib
import importlib.util
import os
import sys

_here = os.path.dirname(os.path.realpath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != _here]
del sys.modules["mrjob"]

if importlib.util.find_spec("mrjob") is None:
    if importlib.util.find_spec("mrclient") is None:
        sys.exit(
            "mrjob: " + sys.executable + " has neither mrjob nor minidfs; install minidfs there, "
            "or use `dfs run JOB.py -r inline`"
        )
    from mrclient.jobs.mrjob_shim.aliases import install

    install()
importlib.import_module("mrjob")

"""pyopencl, set up for the worker."""

import os
import warnings

from refimpl.errors import import_extra

# Its caches would write to the user's home, and could serve a kernel whose header has changed.
os.environ["PYOPENCL_NO_CACHE"] = "1"
cl = import_extra("pyopencl", "opencl")
warnings.simplefilter("ignore", cl.CompilerWarning)

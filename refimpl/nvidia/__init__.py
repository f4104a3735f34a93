"""What an NVIDIA GPU (sm_90) and its compilers make of a kernel's arithmetic, as the IR."""

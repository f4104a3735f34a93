"""CUDA C++ into PTX, by NVRTC or nvcc.

compiler drives either. NVRTC takes only device code, so device_code cuts that out of a file, with
what declarations can tell of its text.
"""

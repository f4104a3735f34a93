from refimpl.api.load_kernel import load_kernel as load_kernel

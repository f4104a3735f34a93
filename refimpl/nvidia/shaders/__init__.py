"""What the shader compiler of NVIDIA's Vulkan driver makes of a shader's arithmetic."""

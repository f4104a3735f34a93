"""What the devices that run native code share: a worker process, and both ends of talking to it."""

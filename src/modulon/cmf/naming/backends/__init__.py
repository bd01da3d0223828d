"""The launcher of the kernel that rules out relations. It runs on the CPU for every device."""

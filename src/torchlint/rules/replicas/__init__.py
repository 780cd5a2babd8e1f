"""TL3: module state, and DataParallel replicas."""

"""TL6: DistributedDataParallel and FSDP."""

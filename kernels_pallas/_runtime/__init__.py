"""What any operation needs to run a kernel: choosing it, deriving, sharding and interpreting it."""

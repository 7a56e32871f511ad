"""What differs from one operating system to the next: syncing to the disk, and file locks."""

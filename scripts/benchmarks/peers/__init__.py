"""The systems that minidfs is measured against. They are installed outside the checkout."""

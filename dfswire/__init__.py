"""What all parts of minidfs share: messages, events, errors, paths, RPC and replicas."""

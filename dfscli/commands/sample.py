    with ExitStack() as stack:
        write: Callable[[bytes], object] = show_bytes
        if path.startswith(LOCAL_SCHEME):
            local = Path(path.removeprefix(LOCAL_SCHEME))
            write = stack.enter_context(creating_whole(local, force)).write
        elif path != "-":
            mode = "wb" if force else "xb"
            write = stack.enter_context(connect().open(path, mode, chunk_size=chunk_size)).write
        advance = stack.enter_context(progress_bar(kind, size))
        for data in samples.sample(kind, size, seed):
            write(data)
            advance(len(data))

"""Whole files, written and read through a `FileSystem`."""


def put(fs, path, data, mode="wb", **options):
    with fs.open(path, mode, **options) as file:
        file.write(data)
    return path


def read(fs, path, mode="rb", **options):
    with fs.open(path, mode, **options) as file:
        return file.read()


def contents_of(fs, folder):
    """Each file below the folder, by relative path."""
    paths = [file.path for file in fs.files_at(fs.stat(folder))]
    return {path.removeprefix(f"{folder}/"): read(fs, path) for path in paths}

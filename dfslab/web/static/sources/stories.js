// The stories in a recording. The recorder has marked each line with those that it belongs to.

export const PAGE_LINES = 200;

const isIn = (line, name) => line.stories?.includes(name);

/** The name of a chunk's story. If the file has been written again, it is the newest chunk's. */
function chunkAt(lines, path, offset) {
  const name = `chunk ${offset} ${path}`;
  const ids = new Set(lines.filter((line) => line.chunk && isIn(line, name)).map((line) => line.chunk));
  return ids.size ? `id ${[...ids].at(-1)}` : name;
}

/** What a live cluster answers to `story`, from the lines up to the chosen moment. */
export function recordedStory(lines, { path, offset, job, namenode, node, before }) {
  const names = [
    path && (offset == null ? `file ${path}` : chunkAt(lines, path, offset)),
    job && `job ${job}`,
    namenode && `namenode ${namenode}`,
  ].filter(Boolean);
  const isNamed = (line) => !names.length || names.some((name) => isIn(line, name));
  const isFault = (line) => line.kind === "Remark" && line.tone === "bad"; // It begins any story.
  const told = lines.filter(
    (line) => isFault(line) || (isNamed(line) && (!node || isIn(line, `node ${node}`))),
  );
  const end = Math.min(told.length, Number(before) || Infinity);
  const begin = Math.max(0, end - PAGE_LINES);
  const ofFile = lines.filter((line) => line.place && isIn(line, `file ${path}`));
  const chunks = new Map(ofFile.map(({ place }) => [place.number, place.offset]));
  return {
    lines: told.slice(begin, end),
    earlier: String(begin || ""),
    is_complete: true,
    chunks: [...chunks].sort(([a], [b]) => a - b),
  };
}

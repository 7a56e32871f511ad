// The stories in a recording. The recorder has marked each line with those that it belongs to.

export const PAGE_LINES = 200;

/** What a live cluster answers to `story`, from the lines up to the chosen moment. */
export function recordedStory(lines, { path, offset, job, namenode, node, before }) {
  const names = [
    path && (offset == null ? `file ${path}` : `chunk ${offset} ${path}`),
    job && `job ${job}`,
    namenode && `namenode ${namenode}`,
  ].filter(Boolean);
  const isIn = (line, name) => line.stories?.includes(name);
  const isNamed = (line) => !names.length || names.some((name) => isIn(line, name));
  const isFirstCause = (line) => line.kind === "Remark" && line.tone !== "plain"; // A fault, say.
  const told = lines.filter(
    (line) => isFirstCause(line) || (isNamed(line) && (!node || isIn(line, `node ${node}`))),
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

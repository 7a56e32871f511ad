// All that the user has chosen lives in the address, after the #, so Back and bookmarks work.

export function currentRoute() {
  const [view, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "cluster" };
}

/** The current address with these choices changed. An empty one is dropped. */
export function linkTo(changes) {
  const { view, ...choices } = { ...currentRoute(), ...changes };
  const query = String(new URLSearchParams(Object.entries(choices).filter(([, value]) => value)));
  return `#${view}${query && "?"}${query}`;
}

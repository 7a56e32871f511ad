// Views describe the page with `h`, and `patch` changes only what differs, so focus and scrolling
// survive each update. A string is always a text node: nothing here can parse HTML.

const SVG_TAGS = new Set(["svg", "g", "path"]);

/** `h("td.size", {title}, "4 KiB")`. Children that are null or false are left out. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false);
  return { tag: tag || "div", props: { ...props, class: names || null }, children: kept };
}

export function patch(parent, children) {
  keepingFocus(parent, () => updateChildren(parent, children));
}

/** Runs `update`, which may remove, hide or disable the focused control within `root`. */
export function keepingFocus(root, update) {
  const focused = document.activeElement;
  if (!root.contains(focused)) return update();
  const bearings = bearingsOf(focused, root);
  update();
  heirOf(focused, bearings)?.focus({ preventScroll: true });
}

const controlledBy = (element) => document.getElementById(element.getAttribute("aria-controls"));

/** Not fields, since those would swallow the keys that switch views. */
const controlsIn = (element) => [...element.querySelectorAll("a[href], button:enabled")];

/** What must be noted before an update, since afterwards the element may have no place. */
function bearingsOf(focused, root) {
  const ancestors = [];
  for (let at = focused; at !== root; at = at.parentElement) ancestors.push(at.parentElement);
  const isBefore = (other) =>
    focused.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_PRECEDING;
  const earlier = controlsIn(root).filter(isBefore);
  const openers = [...root.querySelectorAll("[aria-controls]")];
  const opener = openers.find((each) => controlledBy(each)?.contains(focused));
  return { ancestors, earlier, opener, opened: controlledBy(focused) };
}

/**
 * Where the focus goes: into a panel that its link has opened, back to that link when the panel
 * closes, and from any other control that is gone to whichever has taken its place.
 */
function heirOf(focused, { ancestors, earlier, opener, opened }) {
  if (focused.checkVisibility() && !focused.disabled) {
    const panel = !opened && controlledBy(focused);
    return panel ? controlsIn(panel)[0] : focused === document.activeElement ? null : focused;
  }
  if (opener?.isConnected && !controlledBy(opener)) return opener;
  for (const ancestor of ancestors.filter((each) => each.isConnected)) {
    const controls = controlsIn(ancestor).filter((control) => control.checkVisibility());
    const place = controls.filter((control) => earlier.includes(control)).length;
    if (controls.length) return controls[place] ?? controls.at(-1);
  }
}

function updateChildren(parent, children) {
  const keyed = new Map();
  for (const node of parent.childNodes) {
    if (node.described?.props.key != null) keyed.set(node.described.props.key, node);
  }
  const wanted = new Set(children.map((child) => child.props?.key));
  for (const [key, node] of keyed) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  for (const child of children) {
    const key = child.props?.key;
    const old = key != null ? keyed.get(key) : next?.described?.props.key == null ? next : null;
    const node = child.tag ? updateElement(old, child) : updateText(old, String(child));
    if (node === next) next = next.nextSibling;
    else if (old && old === next) {
      next = next.nextSibling;
      old.replaceWith(node);
    } else parent.insertBefore(node, next);
  }
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function updateText(old, text) {
  if (old?.nodeType !== Node.TEXT_NODE) return document.createTextNode(text);
  if (old.data !== text) old.data = text;
  return old;
}

function updateElement(old, described) {
  const { tag, props, children } = described;
  const element = old?.described?.tag === tag ? old : create(tag);
  const before = element.described?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    if (name !== "key" && props[name] !== before[name]) setProperty(element, name, props[name]);
  }
  element.described = described;
  if (!props["data-drawn-later"]) updateChildren(element, children);
  return element;
}

function create(tag) {
  if (SVG_TAGS.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

function setProperty(element, name, value) {
  if (name.startsWith("on")) element[name] = value ?? null;
  else if (name === "value") element.value = value ?? "";
  else if (name === "style")
    element.style.cssText = value ?? ""; // The policy bars the attribute.
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

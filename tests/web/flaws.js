// What would spoil the page on a projector, in words. All but small type is for the Cluster view.
() => {
  const flaws = [];
  const all = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const box = (thing) => thing.getBoundingClientRect();
  const isWithin = (a, b) =>
    a.left > b.left - 1 && a.right < b.right + 1 && a.top > b.top - 2 && a.bottom < b.bottom + 2;
  const overlap = (a, b, slack) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > slack &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > slack;
  const typeOf = (element) => parseFloat(getComputedStyle(element).fontSize);

  const texts = [];
  const walker = document.createTreeWalker(document.getElementById("app"), NodeFilter.SHOW_TEXT);
  for (let text; (text = walker.nextNode()); ) {
    const element = text.parentElement;
    if (!text.data.trim() || !element.checkVisibility()) continue;
    if (typeOf(element) < 12) flaws.push(`"${text.data}" is ${typeOf(element)} px`);
    const range = document.createRange();
    range.selectNode(text);
    texts.push({ words: text.data, element, box: box(range) });
  }
  if (!document.querySelector(".cluster")) return flaws;

  for (const element of all("html, main, .cluster aside, .room, .masters")) {
    const { scrollWidth, clientWidth, scrollHeight, clientHeight } = element;
    const over = Math.max(scrollWidth - clientWidth, scrollHeight - clientHeight);
    if (over > 1) flaws.push(`${element.className || element.tagName} overflows by ${over} px`);
  }
  const pictured = texts.filter(({ element }) => element.closest(".room, .masters, .cluster > .key"));
  const shapes = all(".room .chip, .room button, .masters button, .node, .rack").map((element) => ({
    words: element.getAttribute("aria-label") ?? element.title,
    element,
    box: box(element),
  }));
  for (const { words, element, box: own } of [...pictured, ...shapes]) {
    const frame = element.parentElement.closest(".chips, .node, .rack, .member, .key li, main");
    if (!isWithin(own, box(frame))) flaws.push(`"${words}" is cut off by ${frame.className}`);
  }
  const labels = pictured.filter(({ element }) => !element.closest(".chip"));
  for (const [index, a] of labels.entries()) {
    const b = labels.slice(index + 1).find((other) => overlap(a.box, other.box, 3));
    if (b) flaws.push(`"${a.words}" overlaps "${b.words}"`);
  }
  if (all(".room .chip").length < document.querySelectorAll(".room .chip").length) {
    flaws.push("some of the file's chips are left out");
  }

  const origin = box(document.querySelector(".traffic"));
  const obstacles = [...labels, ...shapes.filter(({ element }) => !element.matches(".rack"))];
  for (const wire of all(".traffic .wire")) {
    const points = wire.getAttribute("d").slice(1).split("L").map((pair) => pair.split(",").map(Number));
    for (const [index, [x, y]] of points.slice(1).entries()) {
      const [xs, ys] = [[x, points[index][0]], [y, points[index][1]]];
      const [left, right] = [Math.min(...xs) - 1, Math.max(...xs) + 1].map((at) => at + origin.x);
      const [top, bottom] = [Math.min(...ys) - 1, Math.max(...ys) + 1].map((at) => at + origin.y);
      const hit = obstacles.find((each) => overlap({ left, right, top, bottom }, each.box, 1.5));
      if (hit) flaws.push(`a wire crosses "${hit.words}"`);
    }
  }

  // Small type is for cards that are full.
  const rem = typeOf(document.documentElement);
  const filled = (card) => {
    const parts = [...card.querySelectorAll(":scope > :not(.chips), .chip")].map(box);
    return parts.reduce((sum, { width, height }) => sum + width * height, 0);
  };
  const cards = all(".node");
  const fullest = Math.max(...cards.map((card) => filled(card) / card.offsetWidth / card.offsetHeight));
  if (typeOf(cards[0]) < rem && fullest < 0.4) flaws.push(`small type in cards ${fullest} full`);
  return flaws;
}

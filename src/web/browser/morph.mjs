// Brings a part of the page in line with a fresh copy, touching only what differs. A node that stays keeps its focus,
// its scroll position, what was typed in it and what is selected in it.

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(node.data)) node.appendData(fresh.data.slice(node.length));
    else node.data = fresh.data;
    return;
  }
  if (node.hasAttribute("data-scripted") || node.isEqualNode(fresh)) return;
  for (const { name } of [...node.attributes])
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  morphChildren(node, fresh);
}

function morphChildren(parent, fresh) {
  const unused = [...parent.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((old) => old.nodeName === child.nodeName && old.id === child.id);
    return [index === -1 ? undefined : unused.splice(index, 1)[0], child];
  });
  // A ticked row stays, even when newer rows have pushed it onto the next page.
  const ticked = unused.filter((old) => old.nodeName === "TR" && old.querySelector(":checked"));
  for (const old of unused) if (!ticked.includes(old)) old.remove();
  let place = parent.firstChild;
  for (const [old, child] of pairs) {
    while (ticked.includes(place)) place = place.nextSibling;
    if (old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? child, place);
    if (old) morph(old, child);
  }
}

// Brings a part of the page in line with a fresh copy, touching only what differs. A node that stays keeps its focus,
// its scroll position, what was typed in it and what is selected in it. One that is marked `data-kept` is never touched.

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (fresh.data.startsWith(node.data)) node.appendData(fresh.data.slice(node.length));
    else node.data = fresh.data;
    return;
  }
  if (node.hasAttribute("data-kept") || node.isEqualNode(fresh)) return;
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
  for (const old of unused) old.remove();
  let place = parent.firstChild;
  for (const [old, child] of pairs) {
    if (old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? child, place);
    if (old) morph(old, child);
  }
}

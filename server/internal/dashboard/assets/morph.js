// This file makes a page like a newer copy of itself. It keeps the nodes that both have, and with them the focus, the
// open folds and the scrolling.
//
// An element with data-keep is never changed. Children are matched by their data-key or id, and otherwise in order.
"use strict";

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;

// A person sets these attributes, and the server does not know of it.
const personalAttributes = ["open", "checked"];

// morph makes a node like the next one. It leaves selected text as it is, and then sets held.selection.
// The rows of the list held.list, if there is one, stay in their places.
function morph(node, next, held) {
  if (node.isEqualNode(next)) return;
  if (isElement(node) && node.hasAttribute("data-keep")) return;
  // A ticked box goes on naming what a person has ticked, even if its row is now about a later run.
  if (node.checked) return;
  if (node === held.list) {
    morphRowsInPlace(node, next, held);
    return;
  }
  const isOnlyText = !node.firstElementChild;
  if (isOnlyText && node.textContent !== next.textContent && isSelected(node)) {
    held.selection = true;
    return;
  }
  if (!isElement(node)) {
    node.nodeValue = next.nodeValue;
    return;
  }
  morphAttributes(node, next);
  morphChildren(node, next, held);
}

// isSelected reports whether a node has text that is selected, in whole or in part.
function isSelected(node) {
  const selection = getSelection();
  if (selection.isCollapsed || node.textContent.trim() === "") return false;
  return selection.getRangeAt(0).intersectsNode(node);
}

function morphAttributes(element, next) {
  const names = new Set([...element.getAttributeNames(), ...next.getAttributeNames()]);
  for (const name of names) {
    const value = next.getAttribute(name);
    if (personalAttributes.includes(name) || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

function morphChildren(element, next, held) {
  const { pairs, leftOver } = pairChildren(element, next);
  if (wouldLoseSelection(element, pairs, leftOver)) {
    held.selection = true;
  } else {
    for (const child of leftOver) child.remove();
    arrangeChildren(element, pairs);
  }
  for (const { own, wanted } of pairs) {
    if (own) morph(own, wanted, held);
  }
}

function keyOf(node) {
  if (!isElement(node)) return node.nodeName;
  const key = node.getAttribute("data-key") ?? node.getAttribute("id") ?? "";
  return `${node.nodeName} ${key}`;
}

// pairChildren gives each wanted child the element's own child of the same key, if there is one.
function pairChildren(element, next) {
  const unpaired = new Map();
  for (const child of element.childNodes) {
    const key = keyOf(child);
    if (!unpaired.has(key)) unpaired.set(key, []);
    unpaired.get(key).push(child);
  }
  const pairs = [];
  for (const wanted of next.childNodes) {
    const own = unpaired.get(keyOf(wanted))?.shift();
    pairs.push({ own, wanted });
  }
  return { pairs, leftOver: [...unpaired.values()].flat() };
}

// wouldLoseSelection reports whether selected children would be removed, or might be moved.
function wouldLoseSelection(element, pairs, leftOver) {
  if (!isSelected(element)) return false;
  if (leftOver.some(isSelected)) return true;
  const matters = (child) => child && (isElement(child) || isSelected(child));
  const wantedOrder = pairs.map((pair) => pair.own).filter(matters);
  const presentOrder = [...element.childNodes].filter((child) => wantedOrder.includes(child));
  return !isSameOrder(presentOrder, wantedOrder);
}

function isSameOrder(first, second) {
  return first.length === second.length && first.every((item, i) => item === second[i]);
}

// arrangeChildren puts the children in the order of the pairs, and adds the wanted ones that are new.
function arrangeChildren(element, pairs) {
  let place = element.firstChild;
  for (const { own, wanted } of pairs) {
    // An element loses the focus by being moved, so text makes way for it.
    if (own && isElement(own)) {
      while (place && !isElement(place)) place = place.nextSibling;
    }
    if (own && own === place) place = place.nextSibling;
    else element.insertBefore(own ?? wanted, place);
  }
}

// rowsOf returns the rows of a list by their keys, in order.
function rowsOf(list) {
  return new Map(findAll("tr[data-key]", list).map((row) => [row.dataset.key, row]));
}

// morphRowsInPlace neither adds, removes nor moves a row. The rows that the next list lacks are in held.otherRows.
function morphRowsInPlace(list, next, held) {
  const nextRows = rowsOf(next);
  for (const [key, row] of rowsOf(list)) {
    const wanted = nextRows.get(key) ?? held.otherRows.get(key);
    if (wanted) morph(row, wanted, held);
  }
}

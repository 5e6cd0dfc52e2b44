// Keyboard shortcuts, and the hints that list them.

const LABEL_HINTS = { Enter: "save", "Shift+Enter": "whole page", ".": "skip", "← →": "move", Space: "enlarge" };
const KEY_HINTS = {
  search: { "← →": "move", Y: "relevant", N: "not", R: "refine", S: "similar", K: "new keyword", "/": "keywords", Space: "enlarge" },
  label: LABEL_HINTS,
  doubts: { Enter: "accept", "=": "keep", ".": "skip", "← →": "move", Space: "enlarge" },
  map: LABEL_HINTS,
};
const VIEWER_HINTS = { "+ −": "zoom", "Shift+arrows": "pan", "[ ]": "level", "{ }": "window", Home: "reset" };
const PAN_STEP = 80; // CSS pixels

function createKeyHints(hints) {
  return Object.entries(hints).map(([key, text]) => createElement("span", {}, createElement("kbd", {}, key), ` ${text}`));
}

// Each of these functions returns handlers by `event.key`. A falsy handler leaves the key alone.

function getViewerKeys({ viewer }, event) {
  const pan = (x, y) => event.shiftKey && (() => viewer.panBy([x * PAN_STEP, y * PAN_STEP]));
  return {
    "+": () => viewer.zoomBy(ZOOM_STEP),
    "-": () => viewer.zoomBy(1 / ZOOM_STEP),
    "[": () => viewer.adjustWindow(-0.1, 1),
    "]": () => viewer.adjustWindow(0.1, 1),
    "{": () => viewer.adjustWindow(0, 1 / 1.25),
    "}": () => viewer.adjustWindow(0, 1.25),
    Home: () => viewer.reset(),
    ArrowLeft: pan(-1, 0),
    ArrowRight: pan(1, 0),
    ArrowUp: pan(0, -1),
    ArrowDown: pan(0, 1),
  };
}

function getListKeys(bench, event) {
  const { parts, view, currentCard: card } = bench;
  const columnCount = getComputedStyle(parts.cards).gridTemplateColumns.split(" ").length;
  const toggleEnlarged = () => (parts.enlargedDialog.open ? bench.closeEnlargedView() : card && bench.enlargeCard(card));
  const canDecide = card && !event.repeat; // a held key would decide images that nobody has seen
  return {
    ArrowLeft: () => bench.moveCursorBy(-1),
    ArrowRight: () => bench.moveCursorBy(1),
    ArrowUp: () => bench.moveCursorBy(-columnCount),
    ArrowDown: () => bench.moveCursorBy(columnCount),
    PageUp: () => parts.previous.click(),
    PageDown: () => parts.next.click(),
    " ": event.target.tagName !== "BUTTON" && toggleEnlarged,
    ".": view.tab !== "search" && (() => canDecide && bench.skipCard(card)),
    "=": view.tab === "doubts" && (() => canDecide && bench.keepLabel(card)),
  };
}

function getSearchKeys(bench, event) {
  const { parts, view, currentCard: card } = bench;
  const isEnlarged = parts.enlargedDialog.open;
  const createFeedbackHandler = (isRelevant) => () => {
    if (!view.is_searching || !card || event.repeat) return;
    bench.setCardRelevance(card, isRelevant);
    bench.moveCursorBy(1);
  };
  const editLabel = () => {
    if (!card) return;
    if (!isEnlarged) bench.enlargeCard(card);
    parts.label.focus();
  };
  const focusInput = (input) => () => {
    bench.closeEnlargedView();
    input.focus();
    input.select();
  };
  return {
    y: createFeedbackHandler(true),
    n: createFeedbackHandler(false),
    r: () => view.is_searching && parts.refine.onclick(),
    s: () => card && bench.findSimilar(card),
    l: editLabel,
    k: view.is_searching && focusInput(parts.newKeyword),
    "/": focusInput(parts.keyword),
  };
}

function findKeyHandler(bench, event) {
  const { parts, view } = bench;
  const { key, target } = event;
  if (parts.renameDialog.open) return null;
  // AltGr, which types brackets on many keyboards, is reported on Windows as Ctrl+Alt.
  if ((event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph")) {
    const isUndo = key.toLowerCase() === "z" && !event.shiftKey && !event.altKey;
    return isUndo && !hasUnsubmittedText(target) && (() => bench.undo());
  }
  if (key === "F2") return () => parts.rename.click();
  if (key === "Escape") return parts.enlargedDialog.open ? bench.closeEnlargedView : () => bench.focusMain();
  const isInput = target.matches("input, select");
  if (isInput && (target !== parts.label || target.value)) return null;
  return (
    (parts.enlargedDialog.open && getViewerKeys(bench, event)[key]) ||
    getListKeys(bench, event)[key] ||
    (view.tab === "search" && !isInput && getSearchKeys(bench, event)[key.toLowerCase()])
  );
}

function setUpKeyboard(bench) {
  const { parts } = bench;
  bench.root.addEventListener("keydown", (event) => {
    const handler = bench.view && !event.isComposing && findKeyHandler(bench, event);
    if (!handler) return;
    event.preventDefault();
    event.stopPropagation();
    handler();
  });
  return {
    render({ tab }) {
      parts.keyHints.replaceChildren(...createKeyHints(KEY_HINTS[tab]));
      const labelHint = tab === "search" ? { L: "label" } : {};
      parts.viewerHints.replaceChildren(...createKeyHints({ ...VIEWER_HINTS, ...labelHint }));
    },
  };
}

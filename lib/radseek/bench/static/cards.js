// The list of images. A card is a thumbnail with its caption and buttons.

const BADGES = {
  saved: { text: "✓ saved", style: "positive" },
  unsaved: { text: "not saved yet", style: "negative" },
  skipped: { text: "skipped", style: "neutral" },
  true: { text: "✓ relevant", style: "positive" },
  false: { text: "✗ not relevant", style: "negative" },
};

// Every button has a key of its own, so Tab passes over them.
function createCardButtons(bench, card) {
  const { tab, is_searching } = bench.view;
  const buttons = [];
  const addButton = (text, title, onclick, ariaPressed = null) =>
    buttons.push(createElement("button", { title, ariaLabel: title, onclick, ariaPressed, tabIndex: -1 }, text));
  if (is_searching) {
    addButton("✓", "Relevant", () => bench.setCardRelevance(card, true), card.is_relevant === true);
    addButton("✗", "Not relevant", () => bench.setCardRelevance(card, false), card.is_relevant === false);
  }
  if (card.suggested_label) {
    const label = card.suggested_label;
    addButton(`✓ ${label}`, `Accept ${label}`, () => bench.labelCards([card], label));
  }
  if (tab === "doubts" && ["undecided", "skipped"].includes(card.state)) {
    addButton("Keep", `Keep ${card.cells.label}`, () => bench.keepLabel(card));
  } else if (tab === "label" && card.state === "undecided") {
    addButton("Skip", "Skip", () => bench.skipCard(card));
  } else if (tab === "search" || tab === "map") {
    addButton("Similar", "Find similar", () => bench.findSimilar(card));
  }
  const onclick = (event) => event.stopPropagation();
  return createElement("div", { className: "rs-buttons", onclick }, ...buttons);
}

function createCard(bench, card) {
  const thumbnail = card.thumbnail
    ? createElement("img", { src: card.thumbnail, alt: card.title, onclick: () => bench.enlargeCard(card) })
    : createElement("div", { className: "rs-missing" }, card.error);
  const lines = card.lines.map((line) => createElement("div", {}, line));
  const badge = BADGES[card.state] ?? BADGES[card.is_relevant];
  const element = createElement(
    "div",
    { className: "rs-card", title: card.image, onclick: () => bench.selectCard(card) },
    thumbnail,
    badge && createElement("span", { className: "rs-badge" }, badge.text),
    createElement("div", { className: "rs-caption" }, createElement("b", {}, card.title), ...lines),
    createCardButtons(bench, card),
  );
  if (badge) element.dataset.badge = badge.style;
  return element;
}

function setUpCards(bench) {
  const { parts } = bench;
  return {
    render(view) {
      parts.cards.replaceChildren(...view.cards.map((card) => createCard(bench, card)));
      parts.feedbackCards.replaceChildren(...view.feedback_cards.map((card) => createCard(bench, card)));
      parts.feedbackTitle.hidden = !view.feedback_cards.length;
    },
    renderCursor() {
      bench.getCardElements().forEach((element, index) => (element.ariaCurrent = index === bench.cursor));
    },
  };
}

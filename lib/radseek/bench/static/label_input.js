// The input in which a label is typed, with autocompletion and a button for each matching label.

const MAX_LABEL_CHIPS = 30;

function setUpLabelInput(bench) {
  const { parts } = bench;
  const input = parts.label;
  // The card as it was when typing began, so that a change while typing is a conflict too.
  let cardWhenTypingBegan = null;

  const findLabelsStartingWith = (text) =>
    [...bench.view.labels, ...bench.savingLabels].filter((label) => label.toLowerCase().startsWith(text.toLowerCase()));

  function renderChips() {
    const typedText = input.value.slice(0, input.selectionStart).toLowerCase();
    const labels = bench.view.labels.filter((label) => label.toLowerCase().includes(typedText));
    const createChip = (label) => {
      const onclick = () => bench.currentCard && bench.labelCards([bench.currentCard], label);
      return createElement("button", { tabIndex: -1, onclick }, label);
    };
    parts.labelChips.replaceChildren(...labels.slice(0, MAX_LABEL_CHIPS).map(createChip));
  }

  input.onbeforeinput = () => {
    const card = bench.currentCard;
    if (!input.value) cardWhenTypingBegan = bench.savingImages.has(card?.image) ? null : card;
  };

  // A known label completes itself as selected text, which Backspace removes.
  input.oninput = (event) => {
    const typedText = input.value;
    const labels = findLabelsStartingWith(typedText);
    const isComplete = labels.some((label) => label.length === typedText.length);
    const isAtEnd = input.selectionStart === typedText.length;
    if (event.inputType === "insertText" && labels.length && isAtEnd && !isComplete) {
      input.value = typedText + labels[0].slice(typedText.length);
      input.setSelectionRange(typedText.length, labels[0].length);
    }
    renderChips();
  };

  // An accepted completion has the known label's case, not that of the letters typed.
  function getTypedLabel() {
    const isCompletion = input.selectionStart > 0 && input.selectionStart < input.selectionEnd;
    const knownLabel = findLabelsStartingWith(input.value).find((label) => label.length === input.value.length);
    return (isCompletion && knownLabel) || input.value.trim();
  }

  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    const [card, label] = [bench.currentCard, getTypedLabel()];
    if (event.repeat || !card) return; // a held key would accept images that nobody has seen
    if (event.shiftKey && ["label", "map"].includes(bench.view.tab)) {
      if (label) bench.labelCards(bench.view.cards.filter((other) => bench.isUndecided(other)), label);
      else bench.showStatus("Type the label that all the remaining images on this page should get.", true);
    } else if (label) {
      bench.labelCards([cardWhenTypingBegan?.image === card.image ? cardWhenTypingBegan : card], label);
    } else if (card.suggested_label && !bench.savingImages.has(card.image)) {
      bench.labelCards([card], card.suggested_label);
    } else bench.showStatus("There is no suggestion to accept for this image: type a label.", true);
  });

  return {
    render(view) {
      parts.labelBar.hidden = view.tab === "search" && !parts.enlargedDialog.open;
    },
    renderCursor() {
      const label = bench.allCards[bench.cursor]?.suggested_label;
      const hint = bench.view.tab === "search" ? "Press L to type a label" : "Type a label, then Enter";
      input.placeholder = label ? `Enter accepts “${label}”` : hint;
      renderChips();
    },
  };
}

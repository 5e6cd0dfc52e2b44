// Warnings about decisions that are not in the table: overwritten, waiting for a retry, or rejected.

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function setUpAlerts(bench) {
  const { parts } = bench;
  let renderedJson = "";

  function resolveOverwritten(shouldRestore) {
    const [restore, discard] = [[], []];
    for (const checkbox of parts.overwrittenList.querySelectorAll("input")) {
      (shouldRestore && checkbox.checked ? restore : discard).push(checkbox.value);
    }
    bench.send("resolve_overwritten", { restore, discard }, "Saving");
  }

  function createEntry({ image, description }) {
    const checkbox = createElement("input", { type: "checkbox", checked: true, value: image });
    return createElement("label", {}, checkbox, `${image}: ${description}`);
  }

  // The next decision of a fast typist would replace a message in the status line. So an error stays
  // here until it is dismissed, or its image is decided again.
  const errorsByImage = new Map();
  function renderRejected() {
    const errors = [...new Set(errorsByImage.values())];
    parts.rejectedList.replaceChildren(...errors.map((error) => createElement("div", {}, error)));
    parts.rejected.hidden = !errors.length;
  }
  parts.dismissRejected.onclick = () => {
    errorsByImage.clear();
    renderRejected();
  };
  bench.reportDecision = (cards, { error, view }) => {
    const isRejected = error && !view?.unsaved_count;
    for (const { image } of cards) {
      if (isRejected) errorsByImage.set(image, error);
      else errorsByImage.delete(image);
    }
    if (isRejected && cards.length) parts.status.textContent = "";
    renderRejected();
  };

  parts.restore.onclick = () => resolveOverwritten(true);
  parts.discard.onclick = () => resolveOverwritten(false);
  parts.retry.onclick = () => bench.send("save_pending_decisions", {}, "Saving");

  return {
    render({ overwritten, unsaved_count }) {
      parts.unsaved.hidden = !unsaved_count;
      parts.unsavedText.textContent = `${formatCount(unsaved_count, "decision")} not saved yet.`;
      parts.overwritten.hidden = !overwritten.length;
      parts.overwrittenText.textContent =
        `Your decisions about ${formatCount(overwritten.length, "image")} are missing from the table. ` +
        "A spreadsheet may have saved an older copy over it, or converted a label to a number.";
      if (renderedJson === JSON.stringify(overwritten)) return; // keep the user's ticks
      renderedJson = JSON.stringify(overwritten);
      parts.overwrittenList.replaceChildren();
      for (const entry of overwritten) parts.overwrittenList.append(createEntry(entry));
    },
  };
}

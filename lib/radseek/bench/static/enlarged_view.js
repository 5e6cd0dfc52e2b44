// The dialog that shows the current card's image, its properties and its buttons.

const ZOOM_STEP = 1.5;

function setUpEnlargedView(bench) {
  const { parts } = bench;
  const dialog = parts.enlargedDialog;

  // These requests change nothing, so they bypass the queue.
  async function query(action, requestArguments) {
    const reply = await bench.transport({ action, ...requestArguments }).catch(({ message }) => ({ error: message }));
    bench.hideProgress(); // this request may have waited for another window's
    if (reply.error) parts.viewerStatus.textContent = `⚠ ${reply.error}`;
    return reply.result;
  }
  const viewer = (bench.viewer = new ImageViewer(parts, (requestArguments) => query("read_region", requestArguments)));

  async function renderProperties(card) {
    const properties = await query("describe_image", { image: card.image });
    if (!properties || card.image !== bench.allCards[bench.cursor]?.image) return;
    const createPair = ([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)];
    parts.properties.replaceChildren(...Object.entries(properties).flatMap(createPair));
  }

  bench.enlargeCard = (card) => {
    parts.dialogLabelSlot.append(parts.labelBar);
    parts.labelBar.hidden = false;
    dialog.showModal();
    bench.selectCard(card);
  };
  // The dialog's own close event comes later, when the next key may already have been pressed.
  bench.closeEnlargedView = () => {
    if (!dialog.open) return;
    dialog.close();
    viewer.clear();
    parts.label.value = "";
    parts.labelSlot.append(parts.labelBar);
    parts.labelBar.hidden = bench.view.tab === "search";
    bench.focusMain();
  };
  dialog.oncancel = parts.closeDialog.onclick = bench.closeEnlargedView;
  dialog.onmousedown = (event) => {
    if (event.target === dialog) bench.closeEnlargedView(); // on the backdrop
  };
  parts.zoomIn.onclick = () => viewer.zoomBy(ZOOM_STEP);
  parts.zoomOut.onclick = () => viewer.zoomBy(1 / ZOOM_STEP);
  parts.resetViewer.onclick = () => viewer.reset();

  return {
    render(view) {
      if (!view.cards.length) bench.closeEnlargedView();
    },
    renderCursor() {
      const card = bench.allCards[bench.cursor];
      if (!dialog.open || !card) return;
      parts.dialogTitle.textContent = card.title;
      parts.dialogButtons.replaceChildren(createCardButtons(bench, card));
      viewer.show(card);
      renderProperties(card);
    },
  };
}

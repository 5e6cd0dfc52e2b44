// The page's controller. It sends the user's actions to Python, and renders the view in each reply.
// Its only state of its own is the cursor: the card on which the keyboard acts.

// Each attaches its handlers, and may return `render(view)` and `renderCursor()`.
const COMPONENTS = [
  setUpToolbar,
  setUpSearchControls,
  setUpFilter,
  setUpExample,
  setUpMap,
  setUpCards,
  setUpLabelInput,
  setUpAlerts,
  setUpRename,
  setUpEnlargedView,
  setUpProgressPanel,
  setUpKeyboard,
];

class Bench {
  view = null;
  cursor = 0;
  savingImages = new Map(); // image name to the id of its latest unanswered decision
  savingLabels = []; // the labels of unanswered decisions, which autocompletion offers at once
  #loadingCount = 0;
  #viewJson = "";

  // `transport(request)` resolves to the reply of `handle_request` in protocol.py.
  constructor(root, transport) {
    root.className = "radseek-bench mathjax_ignore tex2jax_ignore";
    root.dataset.lmSuppressShortcuts = true; // or JupyterLab would handle our keys
    root.tabIndex = -1;
    root.innerHTML = MARKUP;
    this.root = root;
    this.transport = transport;
    this.parts = Object.fromEntries([...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
    this.queue = new RequestQueue(transport, this);
    this.components = COMPONENTS.map((setUp) => setUp(this));

    // A clicked button does not take the focus, so the keys go on working after a download or a save.
    root.addEventListener("mousedown", (event) => {
      if (!event.target.closest("button")) return;
      event.preventDefault();
      if (!root.contains(document.activeElement)) this.focusMain();
    });
    // The table may have been edited while the user was in another window.
    window.addEventListener("focus", () => root.isConnected && this.send("refresh_view"));

    this.showStatus("Waiting for the bench. In a notebook, it needs a running kernel.");
    this.send("refresh_view", {}, "Preparing the archive, which is slow the first time");
  }

  // Requests

  send(action, requestArguments = {}, progressText = "Working") {
    return this.queue.enqueue(() => ({ action, ...requestArguments }), progressText);
  }

  // Send a request that replaces the list. Until it is answered, no key acts on the old cards.
  async loadList(action, requestArguments, progressText) {
    const origin = document.activeElement;
    this.#loadingCount++;
    const reply = await this.send(action, requestArguments, progressText);
    this.#loadingCount--;
    const isInUse = origin.matches("select, [type=checkbox]") || hasUnsubmittedText(origin);
    if (!reply.error && origin === document.activeElement && !isInUse) this.focusMain();
    return reply;
  }

  // Send a decision with the cells that the user saw. If an earlier decision about a card is still
  // unanswered, the user expects that decision's result, which the view has by the time of sending.
  async sendDecision(cards, action, requestArguments) {
    const decisionId = Symbol();
    const getters = cards.map((card) => {
      const isSaving = this.savingImages.has(card.image);
      this.savingImages.set(card.image, decisionId);
      return () => [card.image, ((isSaving && this.#findCard(card.image)) || card).cells];
    });
    const buildRequest = () => ({ action, ...requestArguments, expected: Object.fromEntries(getters.map((get) => get())) });
    const reply = await this.queue.enqueue(buildRequest, "Saving");
    for (const { image } of cards) if (this.savingImages.get(image) === decisionId) this.savingImages.delete(image);
    this.reportDecision(cards, reply);
    return reply;
  }

  // The cursor advances at once, so that a fast typist need not wait for the disk.
  async #decideAndAdvance(cards, action, requestArguments) {
    if (!cards.length || this.#loadingCount) return;
    const saving = this.sendDecision(cards, action, requestArguments);
    this.parts.label.value = "";
    const lastIndex = this.allCards.findIndex(({ image }) => image === cards.at(-1).image);
    this.moveCursor(this.view.tab === "search" ? this.cursor : this.#findNextUndecided(lastIndex));
    this.focusMain();
    await saving;
    if (this.cursor < 0 && !this.savingImages.size) this.moveCursor(Math.max(this.#findNextUndecided(-1), 0));
  }

  async labelCards(cards, label) {
    const images = cards.map(({ image }) => image);
    const is_existing_label = this.view.labels.some((known) => known.toLowerCase() === label.toLowerCase());
    this.savingLabels.push(label);
    await this.#decideAndAdvance(cards, "label_images", { images, label, is_existing_label });
    this.savingLabels.splice(this.savingLabels.indexOf(label), 1);
  }

  keepLabel(card) {
    this.#decideAndAdvance([card], "keep_label", { image: card.image });
  }

  skipCard(card) {
    this.#decideAndAdvance([card], "skip_image", { image: card.image });
  }

  setCardRelevance(card, is_relevant) {
    if (!this.#loadingCount) this.sendDecision([card], "set_relevance", { image: card.image, is_relevant });
  }

  findSimilar({ image }) {
    this.closeEnlargedView();
    this.loadList("search_by_example", { image }, "Searching");
  }

  // The cursor returns to the card whose decision was undone.
  async undo() {
    const summarize = (card) => card && `${card.state} ${card.is_relevant}`;
    const previousCards = new Map(this.allCards.map((card) => [card.image, card]));
    this.#loadingCount++;
    await this.send("undo_step");
    this.#loadingCount--;
    const hasChanged = (card) => previousCards.has(card.image) && summarize(card) !== summarize(previousCards.get(card.image));
    const index = this.allCards.findIndex(hasChanged);
    if (index >= 0) this.moveCursor(index);
  }

  // The cursor and the focus

  get allCards() {
    return this.view ? [...this.view.cards, ...this.view.feedback_cards] : [];
  }

  get currentCard() {
    return this.#loadingCount ? undefined : this.allCards[this.cursor];
  }

  getCardElements() {
    return this.parts.list.querySelectorAll(".rs-card");
  }

  isUndecided(card) {
    return card.state === "undecided" && !this.savingImages.has(card.image);
  }

  #findCard(name) {
    return this.allCards.find(({ image }) => image === name);
  }

  // Search after `startIndex`, and then from the first card. Returns -1 if none is undecided.
  #findNextUndecided(startIndex) {
    const { cards } = this.view;
    const laterIndex = cards.findIndex((card, index) => index > startIndex && this.isUndecided(card));
    return laterIndex >= 0 ? laterIndex : cards.findIndex((card) => this.isUndecided(card));
  }

  moveCursor(index, shouldScroll = true) {
    this.cursor = index;
    for (const component of this.components) component.renderCursor?.();
    if (shouldScroll) this.getCardElements()[index]?.scrollIntoView({ block: "nearest" });
  }

  moveCursorBy(offset) {
    this.moveCursor(clamp(this.cursor + offset, 0, this.allCards.length - 1));
  }

  selectCard(card) {
    this.moveCursor(this.allCards.findIndex(({ image }) => image === card.image));
    this.focusMain();
  }

  // On Search, letters are shortcuts, so the label input has the focus only on request.
  focusMain() {
    const { label, list, viewerCanvas, enlargedDialog } = this.parts;
    const searchTarget = enlargedDialog.open ? viewerCanvas : list;
    (this.view?.tab === "search" ? searchTarget : label).focus({ preventScroll: true });
  }

  // Rendering

  showStatus(text, isError = false) {
    for (const element of [this.parts.status, this.parts.dialogStatus]) {
      element.textContent = isError ? `⚠ ${text}` : text;
      element.className = isError ? "rs-error" : "";
    }
  }

  render(view) {
    const viewJson = JSON.stringify(view);
    if (viewJson === this.#viewJson) return; // replacing the cards would cancel a click in progress
    const identifyPage = (someView) => `${someView?.tab} ${someView?.cards.map(({ image }) => image)}`;
    const isNewPage = identifyPage(view) !== identifyPage(this.view);
    const isNewTab = view.tab !== this.view?.tab;
    const focusedElement = document.activeElement;
    // A notebook keeps the focus until the user turns to the bench.
    const hadFocus = this.root.contains(focusedElement) || this.root.parentElement === document.body;
    [this.view, this.#viewJson] = [view, viewJson];
    this.root.dataset.tab = view.tab;
    for (const component of this.components) component.render?.(view);
    if (isNewPage) for (const element of [this.root, this.parts.list]) element.scrollTo(0, 0);
    this.moveCursor(isNewPage ? Math.max(this.#findNextUndecided(-1), 0) : this.cursor, false);
    const canKeepFocus = this.root.contains(focusedElement) && focusedElement.checkVisibility() && !focusedElement.disabled;
    if (hadFocus && (isNewTab || !canKeepFocus)) this.focusMain();
  }
}

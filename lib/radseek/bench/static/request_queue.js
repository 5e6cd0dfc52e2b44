// Sends requests one at a time, in order, and reports their progress and errors.

const PROGRESS_DELAY_MS = 300;

class RequestQueue {
  #tail = Promise.resolve();
  #requestCount = 0;
  #replyCount = 0;
  // Requests that were already queued when one failed do not replace its error message.
  #lastSilencedId = 0;

  // `transport(request)` resolves to the reply. `bench` shows it.
  constructor(transport, bench) {
    this.transport = transport;
    this.bench = bench;
  }

  // `buildRequest` is called when the request's turn comes. Resolves to the reply; never rejects.
  enqueue(buildRequest, progressText) {
    const id = ++this.#requestCount;
    this.bench.root.ariaBusy = true;
    this.#tail = this.#tail.then(() => this.#send(id, buildRequest(), progressText));
    return this.#tail;
  }

  async #send(id, request, progressText) {
    const { bench } = this;
    const showStatus = (text) => id > this.#lastSilencedId && bench.showStatus(text);
    const timer = setTimeout(() => showStatus(`${progressText}…`), PROGRESS_DELAY_MS);
    const reply = await this.transport(request).catch((error) => ({ error: error.message }));
    clearTimeout(timer);
    bench.hideProgress();
    if (reply.view) bench.render(reply.view);
    if (reply.error) {
      this.#lastSilencedId = this.#requestCount;
      bench.showStatus(reply.error, true);
    } else if (bench.view) showStatus(bench.view.status);
    bench.root.ariaBusy = ++this.#replyCount < this.#requestCount;
    return reply;
  }
}

// Under `radseek bench`, requests go to the server with the token from the page's URL.

// The window's id survives a reload. It is stored only while the page is unloaded, because a
// duplicated tab copies sessionStorage and must get a session of its own.
const WINDOW_ID_KEY = "radseek-window";
const windowId = sessionStorage.getItem(WINDOW_ID_KEY) ?? crypto.randomUUID();
sessionStorage.removeItem(WINDOW_ID_KEY);
window.addEventListener("pagehide", () => sessionStorage.setItem(WINDOW_ID_KEY, windowId));

const PROGRESS_POLL_MS = 500;

// Show the server's progress at intervals, until the returned function is called.
function startPollingProgress() {
  let isPolling = true;
  const timer = setInterval(async () => {
    const progress = await fetch(`/progress${location.search}`).then((response) => response.json()).catch(() => null);
    if (isPolling) bench.showProgress(progress);
  }, PROGRESS_POLL_MS);
  return () => {
    isPolling = false;
    clearInterval(timer);
  };
}

async function postRequest(request) {
  const url = `/request${location.search}&window=${windowId}`;
  const stopPolling = startPollingProgress();
  const response = await fetch(url, { method: "POST", body: JSON.stringify(request) }).catch(() => null);
  stopPolling();
  if (response?.ok) return response.json();
  throw new Error("The bench has stopped, so that step was not taken. Run radseek bench again, and open its new address.");
}

const bench = new Bench(document.body.appendChild(document.createElement("div")), postRequest);
window.addEventListener("beforeunload", (event) => {
  if (bench.view?.unsaved_count || bench.savingImages.size) event.preventDefault();
});

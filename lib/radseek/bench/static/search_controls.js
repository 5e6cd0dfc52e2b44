// The Search tab's inputs: keywords, browsing, upload, method and relevance feedback.

// Suggest completions for the last of several keywords.
function setUpKeywordCompletion(bench, input) {
  const datalist = attachDatalist(input);
  const update = () => {
    const prefix = input.value.match(/^.*;\s*/)?.[0] ?? "";
    setOptions(datalist, bench.view.keywords.map((keyword) => prefix + keyword));
  };
  input.addEventListener("input", update);
  return update;
}

function setUpSearchControls(bench) {
  const { parts } = bench;
  const updateCompletions = setUpKeywordCompletion(bench, parts.keyword);
  onEnter(parts.keyword, (keyword) => bench.loadList("search_by_keyword", { keyword }, "Searching"));
  onEnter(parts.browse, (text) => bench.loadList("browse_images", { text }));
  parts.reset.onclick = () => bench.loadList("reset_search");
  parts.refine.onclick = () => bench.loadList("refine_search", {}, "Learning from your marks");
  parts.method.onchange = () =>
    bench.loadList("set_method", { method: parts.method.value }, "Preparing the method, which is slow the first time");

  async function saveTag() {
    const feedbackCards = bench.allCards.filter((card) => card.is_relevant !== null);
    const saving = bench.sendDecision(feedbackCards, "save_as_tag", { keyword: parts.newKeyword.value });
    bench.focusMain();
    if (!(await saving).error) parts.newKeyword.value = parts.newKeyword.defaultValue = "";
  }
  onEnter(parts.newKeyword, saveTag);
  parts.saveTag.onclick = saveTag;

  parts.upload.onclick = () => parts.file.click();
  parts.file.onchange = async () => {
    const [file] = parts.file.files;
    if (!file) return;
    for await (const chunk of readChunks(file)) {
      if ((await bench.loadList("upload_chunk", chunk, `Reading ${file.name}`)).error) break;
    }
    parts.file.value = "";
  };

  return {
    render(view) {
      parts.searchBar.hidden = view.tab !== "search";
      parts.feedbackBar.hidden = !view.is_searching;
      setSubmittedText(parts.keyword, view.keyword);
      setSubmittedText(parts.browse, view.browse_text);
      parts.keyword.placeholder = view.keywords.length ? "Keywords, joined by ;" : "No keywords yet";
      updateCompletions();
      setOptions(parts.method, Object.keys(view.methods));
      for (const option of parts.method.options) option.title = view.methods[option.value];
      parts.method.value = view.method;
    },
  };
}

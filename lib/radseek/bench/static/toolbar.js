// The header and the footer: tabs, progress, undo, exports and pages.

function setUpToolbar(bench) {
  const { parts } = bench;
  const tabButtons = [...bench.root.querySelectorAll("nav button")];
  for (const button of tabButtons) {
    button.onclick = () => bench.loadList("show_tab", { tab: button.dataset.tab }, "Looking through the archive");
  }
  const exportFile = async (action) => {
    const { result } = await bench.send(action, {}, "Writing");
    if (result) downloadFile(result);
  };
  parts.exportLabels.onclick = () => exportFile("export_labels");
  parts.exportTable.onclick = () => exportFile("export_results_table");
  parts.exportSheet.onclick = () => exportFile("export_results_sheet");
  parts.undo.onclick = () => bench.undo();
  parts.previous.onclick = () => bench.loadList("go_to_page", { page: bench.view.page - 1 });
  parts.next.onclick = () => bench.loadList("go_to_page", { page: bench.view.page + 1 });
  parts.pageSize.onchange = () => bench.send("set_page_size", { page_size: Number(parts.pageSize.value) });

  return {
    render(view) {
      tabButtons.forEach((button) => (button.ariaCurrent = button.dataset.tab === view.tab));
      parts.progressText.textContent = view.progress_text;
      parts.progress.value = view.labelled_fraction;
      parts.title.textContent = view.title;
      parts.tablePath.textContent = `Decisions are saved to ${view.table_path}`;
      parts.pageSize.value = view.page_size;
      parts.page.textContent = `Page ${view.page + 1}`;
      for (const [name, isEnabled] of Object.entries(view.enabled)) parts[name].disabled = !isEnabled;
    },
  };
}

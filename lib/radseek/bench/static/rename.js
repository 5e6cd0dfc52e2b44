// The dialog that renames a label, or merges it into another.

function setUpRename(bench) {
  const { parts } = bench;
  const datalist = attachDatalist(parts.newLabel);

  function updateButton() {
    const newLabel = parts.newLabel.value.trim().toLowerCase();
    const isMerge = bench.view.labels.some((label) => label !== parts.oldLabel.value && label.toLowerCase() === newLabel);
    parts.confirmRename.textContent = isMerge ? "Merge" : "Rename";
  }

  function submit() {
    const [old_label, new_label] = [parts.oldLabel.value, parts.newLabel.value.trim()];
    if (!new_label) return;
    parts.renameDialog.close();
    bench.send("rename_label", { old_label, new_label }, "Saving");
  }

  parts.rename.onclick = () => {
    const labels = bench.view.labels.toSorted((first, second) => first.localeCompare(second));
    setOptions(parts.oldLabel, labels);
    setOptions(datalist, labels);
    parts.oldLabel.value = bench.currentCard?.cells.label || labels[0];
    parts.newLabel.value = "";
    updateButton();
    parts.renameDialog.showModal();
  };
  parts.newLabel.oninput = parts.oldLabel.onchange = updateButton;
  onEnter(parts.newLabel, submit);
  parts.confirmRename.onclick = submit;
  parts.cancelRename.onclick = () => parts.renameDialog.close();
  return {};
}

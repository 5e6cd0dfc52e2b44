// The filter: which values of which columns a listed image must have.

function setUpFilter(bench) {
  const { parts } = bench;
  const datalist = attachDatalist(parts.filterValue);
  const applyFilter = (where) => bench.loadList("set_filter", { where }, "Filtering");

  async function loadOptions() {
    const { result } = await bench.send("list_filter_options", { column: parts.filterColumn.value });
    if (!result) return;
    setOptions(parts.filterColumn, result.columns);
    parts.filterColumn.value ||= result.column;
    setOptions(datalist, result.values);
  }

  async function addCondition() {
    const [column, value] = [parts.filterColumn.value, parts.filterValue.value.trim()];
    if (!value) return;
    const values = new Map(Object.entries(bench.view.where)).get(column) ?? [];
    const reply = await applyFilter({ ...bench.view.where, [column]: [...new Set([...values, value])] });
    if (reply.error) return;
    parts.filterValue.value = parts.filterValue.defaultValue = "";
    parts.filterEditor.hidden = true;
    bench.focusMain();
    render(bench.view);
  }

  function createChip([column, values]) {
    const text = `${column} = ${values.join(" or ")}`;
    const { [column]: _, ...otherConditions } = bench.view.where;
    const onclick = () => applyFilter(otherConditions);
    return createElement("button", { onclick, ariaLabel: `Remove the filter ${text}` }, `${text} ✕`);
  }

  function render(view) {
    parts.filterChips.replaceChildren(...Object.entries(view.where).map(createChip));
    parts.filter.ariaExpanded = !parts.filterEditor.hidden;
    parts.filterBar.hidden = view.tab !== "search" || (parts.filterEditor.hidden && !parts.filterChips.firstChild);
  }

  parts.filter.onclick = () => {
    parts.filterEditor.hidden = !parts.filterEditor.hidden;
    render(bench.view);
    if (parts.filterEditor.hidden) return;
    parts.filterColumn.focus();
    loadOptions();
  };
  parts.filterColumn.onchange = loadOptions;
  parts.addFilter.onclick = addCondition;
  onEnter(parts.filterValue, addCondition);
  return { render };
}

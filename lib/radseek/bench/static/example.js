// The example of a search. A box dragged on it has edges that are fractions of the image's sides.

const MIN_BOX_SIDE = 0.02; // a smaller drag is a click

function setUpExample(bench) {
  const { parts } = bench;
  const image = parts.exampleImage;
  let dragStart = null;

  function drawBox(box) {
    parts.box.hidden = !box;
    if (!box) return;
    const [left, top, right, bottom] = box;
    parts.box.style.inset = [top, 1 - right, 1 - bottom, left].map((edge) => `${100 * edge}%`).join(" ");
  }
  function getPosition(event) {
    const { x, y, width, height } = image.getBoundingClientRect();
    return [clamp((event.clientX - x) / width, 0, 1), clamp((event.clientY - y) / height, 0, 1)];
  }
  function getDraggedBox(event) {
    const [[x0, y0], [x1, y1]] = [dragStart, getPosition(event)];
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }
  function endDrag() {
    dragStart = null;
    drawBox(bench.view.example?.box);
  }

  image.onpointerdown = (event) => {
    if (event.button !== 0) return;
    dragStart = getPosition(event);
    image.setPointerCapture(event.pointerId);
  };
  image.onpointermove = (event) => {
    if (dragStart) drawBox(getDraggedBox(event));
  };
  image.onpointercancel = endDrag;
  image.onpointerup = (event) => {
    if (!dragStart) return;
    const box = getDraggedBox(event);
    endDrag();
    if (Math.max(box[2] - box[0], box[3] - box[1]) >= MIN_BOX_SIDE) {
      bench.loadList("set_box", { box }, "Looking for that region");
    }
  };
  parts.clearBox.onclick = () => bench.loadList("set_box", { box: null }, "Searching");
  parts.excludePatient.onchange = async () => {
    await bench.loadList("set_patient_exclusion", { exclude: parts.excludePatient.checked }, "Searching");
    parts.excludePatient.checked = bench.view.example?.exclude_same_patient; // the request may have failed
  };
  onEnter(parts.requiredKeyword, (keyword) => bench.loadList("set_required_keyword", { keyword }, "Searching"));
  const updateCompletions = setUpKeywordCompletion(bench, parts.requiredKeyword);

  return {
    render({ example }) {
      parts.example.hidden = !example;
      if (!example) return;
      image.src = example.thumbnail;
      endDrag();
      parts.clearBox.hidden = !example.box;
      parts.excludePatient.checked = example.exclude_same_patient;
      setSubmittedText(parts.requiredKeyword, example.keyword);
      updateCompletions();
      parts.exampleLines.replaceChildren(...example.lines.map((line) => createElement("p", {}, line)));
    },
  };
}

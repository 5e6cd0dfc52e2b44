// The archive as a scatter plot, with similar images close together. A click lists the images there.

const UNLABELLED_COLOUR = "#8b95a3";
const MAP_MARGIN = 14; // pixels

// Steps of the golden angle keep any number of hues apart.
function getLabelColour(colourIndex) {
  return `oklch(${colourIndex % 2 ? 0.72 : 0.55} 0.16 ${250 + 137.5 * colourIndex})`;
}

function createLegendEntry(symbol, colour, text) {
  return createElement("span", {}, createElement("span", { style: `color:${colour}` }, `${symbol} `), text);
}

function setUpMap(bench) {
  const { parts } = bench;
  const canvas = parts.mapCanvas;
  let map = null;
  const getPosition = (row) => [
    MAP_MARGIN + map.x[row] * (canvas.clientWidth - 2 * MAP_MARGIN),
    MAP_MARGIN + map.y[row] * (canvas.clientHeight - 2 * MAP_MARGIN),
  ];

  function paint() {
    if (!map || !canvas.clientWidth) return;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const radius = clamp(100 / Math.sqrt(map.x.length), 1.2, 5);
    const traceCircle = (row, circleRadius) => {
      context.beginPath();
      context.arc(...getPosition(row), circleRadius, 0, 2 * Math.PI);
    };
    context.strokeStyle = UNLABELLED_COLOUR;
    map.label_indices.forEach((labelIndex, row) => {
      if (labelIndex >= 0) return;
      traceCircle(row, radius * 0.8);
      context.stroke();
    });
    const colours = map.colour_indices.map(getLabelColour);
    map.label_indices.forEach((labelIndex, row) => {
      if (labelIndex < 0) return;
      context.fillStyle = colours[labelIndex];
      traceCircle(row, radius);
      context.fill();
    });
    context.strokeStyle = getComputedStyle(canvas).color;
    context.lineWidth = 1.5;
    for (const row of map.visible_rows) {
      traceCircle(row, radius + 1.5);
      context.stroke();
    }
  }

  function findNearestRow({ offsetX, offsetY }) {
    const distances = map.x.map((_, row) => {
      const [x, y] = getPosition(row);
      return Math.hypot(x - offsetX, y - offsetY);
    });
    return distances.reduce((best, distance, row) => (distance < distances[best] ? row : best), 0);
  }

  canvas.onclick = (event) => bench.loadList("show_map_neighbours", { row: findNearestRow(event) });
  canvas.onpointermove = (event) => {
    canvas.title = map.labels[map.label_indices[findNearestRow(event)]] ?? "no label";
  };
  new ResizeObserver(paint).observe(canvas);

  return {
    render(view) {
      map = view.map;
      parts.map.hidden = !map;
      if (!map) return;
      parts.legend.replaceChildren(
        createLegendEntry("○", UNLABELLED_COLOUR, "no label"),
        ...map.labels.map((label, index) => createLegendEntry("●", getLabelColour(map.colour_indices[index]), label)),
      );
      paint();
    },
  };
}

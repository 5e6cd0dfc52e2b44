// Shows an image at its full resolution and bit depth, with zoom, pan and window/level.
// A tile is a reply of `read_region`. The overview tile covers the whole image, and the detail tile
// the visible part of it. Positions are in the image's pixels.

const MAX_SCALE = 32; // CSS pixels per image pixel
const DETAIL_DELAY_MS = 120;

class ImageViewer {
  #image = null;
  #overview = null;
  #detail = null;
  #detailTimer = null;
  #zoom = 1; // relative to the scale at which the image fits the canvas
  #centre = [0, 0];

  // `readRegion(arguments)` resolves to a tile, or to undefined after an error.
  constructor(parts, readRegion) {
    this.parts = parts;
    this.canvas = parts.viewerCanvas;
    this.readRegion = readRegion;
    parts.windowLevel.oninput = parts.windowWidth.oninput = () => this.#paint();
    this.canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.onpointerdown = (event) => this.canvas.setPointerCapture(event.pointerId);
    this.canvas.onpointermove = (event) => this.#onDrag(event);
    new ResizeObserver(() => this.#update()).observe(this.canvas);
  }

  // The thumbnail shows until the pixels arrive, so the previous image is never taken for this one.
  async show({ image, thumbnail }) {
    if (image === this.#image) return;
    this.clear();
    this.#image = image;
    this.canvas.style.backgroundImage = `url("${thumbnail}")`;
    const overview = await this.#loadTile();
    if (!overview) return;
    this.#overview = overview;
    this.canvas.style.backgroundImage = "";
    const [min, max] = overview.range;
    const span = max - min || 1;
    Object.assign(this.parts.windowLevel, { min, max });
    Object.assign(this.parts.windowWidth, { min: span / 1e5, max: 2 * span });
    this.reset();
  }

  clear() {
    this.#image = this.#overview = this.#detail = null;
    this.canvas.width = 0;
    this.parts.viewerStatus.textContent = "Loading…";
  }

  reset() {
    if (!this.#overview) return;
    const [[, , width, height], [low, high]] = [this.#overview.region, this.#overview.window];
    this.#zoom = 1;
    this.#centre = [width / 2, height / 2];
    this.parts.windowLevel.value = (low + high) / 2;
    this.parts.windowWidth.value = high - low;
    this.#update();
  }

  // The point that is `offset` CSS pixels from the canvas's centre stays where it is.
  zoomBy(factor, offset = [0, 0]) {
    if (!this.#overview) return;
    const oldScale = this.#getScale();
    this.#zoom = Math.max(1, this.#zoom * Math.min(factor, MAX_SCALE / oldScale[0]));
    const newScale = this.#getScale();
    this.#centre = this.#centre.map((value, axis) => value + offset[axis] * (1 / oldScale[axis] - 1 / newScale[axis]));
    this.#update();
  }

  // `offset` is in CSS pixels.
  panBy(offset) {
    if (!this.#overview) return;
    const scale = this.#getScale();
    this.#centre = this.#centre.map((value, axis) => value + offset[axis] / scale[axis]);
    this.#update();
  }

  // Shift the level by a fraction of the window's width, and multiply that width.
  adjustWindow(levelShift, widthFactor) {
    const { windowLevel, windowWidth } = this.parts;
    windowLevel.value = windowLevel.valueAsNumber + levelShift * windowWidth.valueAsNumber;
    windowWidth.value = windowWidth.valueAsNumber * widthFactor;
    this.#paint();
  }

  #onWheel(event) {
    event.preventDefault();
    const offset = [event.offsetX - this.canvas.clientWidth / 2, event.offsetY - this.canvas.clientHeight / 2];
    this.zoomBy(2 ** clamp(-event.deltaY / 300, -0.5, 0.5), offset);
  }

  #onDrag({ buttons, shiftKey, movementX, movementY }) {
    if (buttons === 2 || (buttons && shiftKey)) this.adjustWindow(movementY / 300, 2 ** (movementX / 200));
    else if (buttons) this.panBy([-movementX, -movementY]);
  }

  // CSS pixels per image pixel, horizontally and vertically.
  #getScale() {
    const { region, pixel_aspect } = this.#overview;
    const fit = Math.min(this.canvas.clientWidth / region[2], this.canvas.clientHeight / (region[3] * pixel_aspect));
    return [fit * this.#zoom, fit * this.#zoom * pixel_aspect];
  }

  async #loadTile(region) {
    const image = this.#image;
    const max_side = Math.ceil(Math.max(this.canvas.clientWidth, this.canvas.clientHeight, 1) * devicePixelRatio * 1.5);
    const tile = await this.readRegion({ image, region, max_side });
    if (!tile || image !== this.#image) return null;
    const bytes = decodeBase64(tile.values);
    return { ...tile, values: tile.is_colour ? bytes : new Float32Array(bytes.buffer) };
  }

  // Keep the image in view, paint it, and request the visible region if the overview is too coarse.
  #update() {
    if (!this.#overview || !this.canvas.clientWidth) return;
    const size = this.#overview.region.slice(2);
    const scale = this.#getScale();
    const canvasSize = [this.canvas.clientWidth, this.canvas.clientHeight];
    const halfExtent = size.map((side, axis) => Math.min(side, canvasSize[axis] / scale[axis]) / 2);
    this.#centre = this.#centre.map((value, axis) => clamp(value, halfExtent[axis], size[axis] - halfExtent[axis]));
    this.#paint();
    clearTimeout(this.#detailTimer);
    if (this.#overview.factor === 1 || this.#zoom === 1) return;
    const region = [
      ...this.#centre.map((value, axis) => Math.max(Math.floor(value - halfExtent[axis]), 0)),
      ...this.#centre.map((value, axis) => Math.min(Math.ceil(value + halfExtent[axis]), size[axis])),
    ];
    const timer = (this.#detailTimer = setTimeout(async () => {
      const detail = this.#overview && (await this.#loadTile(region));
      if (!detail || timer !== this.#detailTimer) return;
      this.#detail = detail;
      this.#paint();
    }, DETAIL_DELAY_MS));
  }

  #paint() {
    if (!this.#overview || !this.canvas.clientWidth) return;
    const { canvas, parts } = this;
    const [level, width] = [parts.windowLevel.valueAsNumber, parts.windowWidth.valueAsNumber];
    const scale = this.#getScale();
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.translate(canvas.width / 2, canvas.height / 2);
    context.scale(scale[0] * devicePixelRatio, scale[1] * devicePixelRatio);
    context.translate(-this.#centre[0], -this.#centre[1]);
    context.imageSmoothingEnabled = scale[0] < 4; // beyond this, show the pixels as they are
    for (const tile of [this.#overview, this.#zoom > 1 && this.#detail].filter(Boolean)) {
      const [left, top] = tile.region;
      context.drawImage(applyWindow(tile, level, width), left, top, ...tile.size.map((side) => side * tile.factor));
    }
    const formatValue = (value) => Number(value.toPrecision(4));
    parts.viewerStatus.textContent =
      `${this.#overview.region.slice(2).join(" × ")} pixels at ${Math.round(100 * scale[0])}%, ` +
      `level ${formatValue(level)}, window ${formatValue(width)}`;
  }
}

// Return the tile as a canvas on which `level` ± `width` / 2 spans black to white.
function applyWindow(tile, level, width) {
  if (tile.rendered?.level === level && tile.rendered.width === width) return tile.rendered.canvas;
  const imageData = new ImageData(...tile.size);
  const { data } = imageData;
  const [pixelStride, channelStride] = tile.is_colour ? [3, 1] : [1, 0];
  for (let index = 0; index < data.length / 4; index++) {
    for (let channel = 0; channel < 3; channel++) {
      const value = tile.values[index * pixelStride + channel * channelStride];
      data[4 * index + channel] = 255 * ((value - level) / width + 0.5); // clamped by the array
    }
    data[4 * index + 3] = 255;
  }
  const canvas = new OffscreenCanvas(...tile.size);
  canvas.getContext("2d").putImageData(imageData, 0, 0);
  tile.rendered = { level, width, canvas };
  return canvas;
}

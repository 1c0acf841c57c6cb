// Asks for the newest picture, draws it, and only then asks again. A tab that is hidden or frozen asks for nothing.

import { Cloud } from "./cloud.js";
import { showControls } from "./controls.js";
import { element, write } from "./dom.js";
import { showDisconnected, showHealth } from "./health.js";
import { Image, LOST } from "./image.js";
import { number } from "./numbers.js";
import { drawMatch, drawParts } from "./plots.js";
import { Scale } from "./scale.js";

const RETRY_MS = 1000;
const HEALTH_MS = 200; // figures that change faster cannot be read
const ORDINALS = ["Nearest", "Second", "Third", "Fourth"];
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

let head = null, arrays = {}; // the picture on show
let chosen = null; // [row, column]
let optics = "", rays = null; // each pixel's direction, which is sent only when it changes
let seen = "", asking = new AbortController();
let stale = false, shown = 0, healthAt = 0;

const colours = new Uint32Array(await (await fetch("colours")).arrayBuffer());
const scales = {
  distance: new Scale(element("distance"), colours.subarray(0, 256), redraw),
  intensity: new Scale(element("intensity"), colours.subarray(256), redraw, { fromZero: true }),
};
const images = {
  distance: new Image(element("distance"), scales.distance, choose),
  intensity: new Image(element("intensity"), scales.intensity, choose),
};
const cloud = new Cloud(element("cloud"), choosePoint, redraw);

for (const view of ["front", "top", "home"]) element(view).onclick = () => cloud.look(view);
element("colouring").onchange = element("surface").onchange = redraw;
new ResizeObserver(redraw).observe(element("cloud"));
addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS) || !chosen || event.target.matches("input, select")) return;
  event.preventDefault();
  const { rows, cols } = head.frame.config;
  choose([rows, cols].map((size, axis) => Math.max(0, Math.min(size - 1, chosen[axis] + ARROWS[event.key][axis]))));
});

function choose(pixel) {
  chosen = pixel;
  seen = "";
  asking.abort();
}

function choosePoint(index) {
  const pixel = Math.floor(index / head.fit.surfaces), { cols } = head.frame.config;
  choose([Math.floor(pixel / cols), pixel % cols]);
}

function redraw() {
  stale = true;
  requestAnimationFrame(() => stale && draw());
}

function draw() {
  stale = false;
  const { counts, distance } = arrays;
  if (!counts) return;
  const { frame: { config }, fit, pixel } = head, { unit, surfaces } = fit ?? {}, list = element("surface");
  if (distance && list.length !== surfaces) {
    list.replaceChildren(...ORDINALS.slice(0, surfaces).map((name) => new Option(name)));
    list.hidden = surfaces === 1;
  }
  const [depths, layer] = distance ? [distance, list.selectedIndex] : [new Float32Array(counts.length).fill(NaN), 0];
  const byDistance = images.distance.draw(config, depths, layer, counts, chosen);
  const byIntensity = images.intensity.draw(config, counts, 0, counts, chosen);

  const colourOf = {
    distance: (index) => byDistance[index],
    intensity: (index) => byIntensity[Math.floor(index / surfaces)] || LOST,
  }[element("colouring").value];
  const first = chosen && (chosen[0] * config.cols + chosen[1]) * surfaces;
  const ringed = chosen ? Array.from({ length: surfaces }, (_, k) => first + k) : [];
  const scene = distance && { rays: arrays.rays, distance, surfaces, unit, side: Math.max(config.rows, config.cols) };
  const count = cloud.draw(scene, scales.distance, colourOf, ringed);
  drawMatch(element("match"), arrays, pixel?.surfaces, unit);
  drawParts(element("parts"), arrays, fit?.harmonics);

  // Text comes last: a canvas that was measured after it would cost another layout.
  write(element("quantity"), unit === "bins" ? "Depth" : "Range");
  write(element("points"), `${number(count)} ${count === 1 ? "point" : "points"}`);
  write(element("pixel"), pixel ? `Row ${pixel.at[0]}, column ${pixel.at[1]}` : "Pixel");
  write(element("surfaces"), pixel ? describe(pixel, unit) : "");
}

function describe({ photons, surfaces }, unit) {
  const lost = photons === null;
  if (!surfaces.length) return lost ? "lost on the way" : `no surface · ${number(photons)} photons`;
  const places = surfaces.map(([distance, std]) => {
    const digits = Math.max(0, Math.min(6, 1 - Math.floor(Math.log10(std || 1))));
    return `${distance.toFixed(digits)} ± ${std?.toFixed(digits)}`;
  });
  if (lost) return `lost on the way · ${places.join(", ")} ${unit} from the pixels around it`;
  const signals = surfaces.map(([, , signal]) => number(signal));
  return `${places.join(", ")} ${unit} · signal ${signals.join(", ")} · ${number(photons)} photons`;
}

/** The next message, as `message.py` writes it. */
async function ask() {
  asking = new AbortController();
  const { signal } = asking, query = new URLSearchParams({ seen, optics, pixel: JSON.stringify(chosen) });
  const response = await fetch(`picture?${query}`, { signal });
  if (!response.ok) throw new Error(await response.text());
  const buffer = await response.arrayBuffer(), length = new DataView(buffer).getUint32(0, true);
  signal.throwIfAborted();
  const message = { head: JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length))), arrays: {} };
  let offset = 4 + length;
  for (const [name, size] of Object.entries(message.head.arrays)) {
    message.arrays[name] = new Float32Array(buffer, offset, size);
    offset += 4 * size;
  }
  seen = message.head.tag;
  if (message.arrays.rays) [optics, rays] = [message.head.fit.optics, message.arrays.rays];
  message.arrays.rays = rays;
  return message;
}

async function nextMessage() {
  for (;;) {
    try {
      return await ask();
    } catch {
      if (asking.signal.aborted) continue;
      seen = "";
      showDisconnected();
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}

function take(message, now) {
  const { counts } = message.arrays;
  if (counts) {
    shown += message.head.tag !== head?.tag;
    ({ head, arrays } = message);
    stale = true;
  }
  if (arrays.counts && scales.intensity.follow(arrays.counts, "photons", now)) stale = true;
  if (arrays.distance && scales.distance.follow(arrays.distance, head.fit.unit, now)) stale = true;
  if (stale) draw();
  showControls(message.head);
  if (now - healthAt > HEALTH_MS) {
    showHealth(message.head, shown);
    healthAt = now;
  }
  const config = head?.frame.config;
  if (config && !(chosen?.[0] < config.rows && chosen[1] < config.cols)) choose([config.rows >> 1, config.cols >> 1]);
}

for (let coming = nextMessage(); ; ) {
  const message = await coming, now = await new Promise(requestAnimationFrame);
  coming = nextMessage(); // the viewer works on the next picture while this one is drawn
  take(message, now);
}
